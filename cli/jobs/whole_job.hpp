// Gathers the records of all a job's nodes, from the history or from an archive.
#pragma once

#include <string>

#include "cli/jobs/accounted.hpp"

namespace highwater::cli {

// The job's latest run.
struct WholeJob {
    JobRecord job;               // only the nodes on which it was measured
    std::size_t unrecorded = 0;  // nodes whose record was not found
    std::optional<Advice> advice;
    std::string earlier_runs;  // in words
    std::string path;
};

// Accounting says whose job it is, and where and when it ran. Without it, all your own days are
// searched. The error's code is ESRCH if there is no record, and EPERM if it is not yours to read.
Result<WholeJob> find_in_history(const std::string& history, const JobId& id,
                                 const Result<Accounted>& accounted);

// `path` is a file with one record on each line, or a folder of such files.
Result<WholeJob> find_in_archive(const std::string& path, const JobId& id);

}  // namespace highwater::cli
