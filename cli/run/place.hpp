// Where the command runs: in which job and step, if any, and under which cgroups.
#pragma once

#include "common/kernel/slurm_cgroups.hpp"
#include "common/slurm/file_pattern.hpp"

namespace highwater::run {

struct Place {
    JobFacts job;  // outside Slurm, its id is 0
    std::string step = "0";
    std::optional<Bytes> step_share;  // only if it is less than the job's
    std::uint32_t node_index = 0;
    std::vector<std::uint32_t> tasks;  // the step's on this node; empty unless srun started them
    std::vector<std::uint32_t> gpus;   // the step's, by their index on the node

    std::optional<StepCgroups> cgroups;    // missing outside a job, or if it has no memory cgroup
    std::optional<CgroupPath> own_cgroup;  // instead of those: one that may hold strangers
    std::optional<Bytes> limit;            // the lower of the job's and the step's
};

// Asks no daemon, since thousands of tasks may do this at once.
Place find_place();

}  // namespace highwater::run
