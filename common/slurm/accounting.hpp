// Asks Slurm's accounting about jobs by their ids, through sacct and sstat.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/slurm/job_id.hpp"
#include "common/slurm/sacct_rows.hpp"

namespace highwater {

// Which runs to ask for. Each value is as sacct takes it.
struct RunQuery {
    std::set<std::string> ids;  // jobs, array tasks or whole arrays; or SLUIDs
    std::optional<std::string> user = {};
    std::optional<std::string> clusters = {};
    Milliseconds time_limit = 2min;  // for each call of sacct

    // slurmdbd has no figures for a step until it ends. For this job, sstat is asked for them.
    std::optional<JobId> with_running_steps = {};
};

// Hands over each run whole, in the order of submission: a requeued job's earlier runs too, and all
// the parts of a resized one. Returns the ids for which there was no job.
Result<std::set<std::string>> for_each_run(const RunQuery& query, const SacctParser::Handler& take);

// The id of one run, as Slurm 24.11 and later give it: "s" and thirteen letters or digits.
bool is_sluid(std::string_view text);

// PrivateData hides other users' jobs, so sacct cannot tell those from jobs that never were.
Error no_such_job(std::string_view id);

}  // namespace highwater
