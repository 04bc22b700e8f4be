// Who can say that a job is still alive here: its slurmstepd, and slurmctld.
#pragma once

#include <functional>
#include <set>

#include "cli/node/job_cgroups.hpp"

namespace highwater::cgroups {

// Job ids, or SLUIDs.
using JobNames = std::set<std::string, std::less<>>;

struct Stepds {
    JobNames jobs;
    std::set<pid_t> pids;

    // A process's title names no SLUID, but on v2 a slurmstepd lives inside its job's cgroup.
    [[nodiscard]] bool serve(const JobCgroups& job, const Contents& contents) const;
};

// The job in a title such as "slurmstepd: [4711.batch]".
std::optional<std::string> job_in_title(std::string_view title);

Result<Stepds> find_stepds(const cli::ProcessTable& processes);

// The jobs that slurmctld has on a node. An empty name means this node.
using Controller = std::function<Result<JobNames>(const std::string& node, bool by_sluid)>;

Result<JobNames> ask_squeue(const std::string& node, bool by_sluid);

}  // namespace highwater::cgroups
