// Finds a job's records where accounting cannot say when it ran. Each function gives one record for
// each node of the job's latest run, of which one at least was measured.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater::cli {

// `path` is a file with one record on each line, or a folder of such files.
Result<std::vector<Record>> find_in_archive(const std::string& path, const JobId& id);

// The error's code is ESRCH if there is no record.
Result<std::vector<Record>> find_in_own_history(const std::string& history, const JobId& id);

}  // namespace highwater::cli
