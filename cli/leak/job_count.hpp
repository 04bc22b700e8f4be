// Counts the jobs that a daemon has seen through.
#pragma once

#include <functional>

#include "cli/leak/sample.hpp"
#include "cli/node/process_table.hpp"

namespace highwater::leak {

// The count at `now`, given the run's last sample that has one, if any.
using JobCounter = std::function<Result<double>(const Sample* last, double now)>;

// A shell command that prints a running total.
JobCounter count_by_command(std::string command);

// The folders that the SPANK plugin leaves in a state folder, one for each job that ends.
JobCounter count_in_state_folder(std::string dir);

// Slurm's accounting, for one node or with an empty name for all.
JobCounter count_by_sacct(std::string node);

// The name that follows -N on slurmd's command line.
std::optional<std::string> node_argument(const std::vector<std::string>& words);

}  // namespace highwater::leak
