// The most and the least memory with which a job could start.
//
// Slurm cannot be asked. Unless a QOS has DenyOnLimit, both an update and "sbatch --test-only"
// accept a size that is beyond a limit of accounting, and the job then pends for ever.
#pragma once

#include <vector>

#include "common/slurm/config.hpp"
#include "common/slurm/scontrol.hpp"

namespace highwater {

struct JobLimits {
    Config slurm_conf;
    ScontrolRecord partition;
    std::vector<ScontrolRecord> nodes;         // all that the cluster has
    std::vector<ScontrolRecord> associations;  // of the job's owner, and of every account
    std::vector<ScontrolRecord> qos;           // the job's and its partition's

    // The most, in whole MiB, for each of the `units` CPUs or GPUs that the job has on a node, with
    // which it would keep its CPUs. For --mem there is one unit. `like_node` suits the job.
    [[nodiscard]] Bytes most_for_each(std::uint64_t units, const ScontrolRecord& job,
                                      const std::string& like_node) const;
};

// Under PrivateData, only root can read all of these.
Result<JobLimits> read_limits(const ScontrolRecord& job, const Config& slurm_conf);

// The memory in the MinTRESPerJob of each QOS that has any.
Result<std::vector<Bytes>> read_qos_minimums();

// The least, in whole MiB, for each of a job's `units` CPUs or nodes, that meets every minimum that
// `request` meets. Which QOS the job will get is not known before it is submitted.
Bytes least_for_each(std::uint64_t units, Bytes request, const std::vector<Bytes>& qos_minimums);

}  // namespace highwater
