// The metrics about jobs. No label holds a job's name, which is private and takes endless values.
#pragma once

#include <string>
#include <vector>

#include "cli/jobs/running.hpp"

namespace highwater::cli {

// Totals over all the jobs, and series of their own for the first `most_jobs`.
std::string running_metrics(const std::vector<RunningJob>& jobs, std::size_t most_jobs);

// On the jobs that have left a record in the last quarter of an hour, so that a job that starts
// and is killed between two collections is still counted.
std::string ended_metrics(const std::string& dir);

}  // namespace highwater::cli
