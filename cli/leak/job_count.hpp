// Ways to count the jobs that have ended. Times are in seconds since 1970.
#pragma once

#include <string>
#include "common/base/result.hpp"

namespace highwater::leak {

// A running total, as a shell command prints it.
Result<double> count_by_command(const std::string& command);

// Those after `from` and up to `to`, by the folders that the SPANK plugin leaves.
Result<double> count_in_state_folder(const std::string& dir, double from, double to);

// Likewise, by Slurm's accounting: on one node, or with an empty name on all.
Result<double> count_by_sacct(const std::string& node, double from, double to);

}  // namespace highwater::leak
