// What Slurm's accounting has on one job.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/advice/advice.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater::cli {

struct Accounted {
    std::vector<JobRecord> runs;     // never empty; more than one if the job was requeued
    std::set<std::uint32_t> family;  // with the rest of its array or heterogeneous job
};

Result<Accounted> ask_accounting(const JobId& id, Milliseconds timeout);

// The one piece of advice for all the runs of a job.
std::optional<Advice> advise_on_runs(const std::vector<JobRecord>& runs);

// What a report of the last run says of the earlier ones. Empty if there were none.
std::string earlier_runs_text(const std::vector<JobRecord>& runs);

}  // namespace highwater::cli
