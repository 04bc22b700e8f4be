// The jobs on this node now. Nothing here opens a file of a job's processes, which could hang.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/kernel/slurm_cgroups.hpp"
#include "common/record/record.hpp"

namespace highwater::cli {

struct RunningJob {
    std::string id;  // its own number or, if only its cgroup is known, that may be a SLUID
    std::optional<uid_t> uid;
    std::optional<Record> record;  // missing without the SPANK plugin, or before a checkpoint

    std::optional<Moment> now;  // without slurmstepd
    Bytes stepd;
    std::optional<Bytes> cache;
    std::optional<Bytes> limit;
    std::optional<std::uint64_t> oom_kills;
    std::vector<GpuUse> gpus;  // as of the last checkpoint; `latest` is missing if that is old

    [[nodiscard]] std::optional<Bytes> need() const;
    [[nodiscard]] std::optional<Bytes> peak() const;
    [[nodiscard]] std::optional<double> share_of_limit() const;
};

struct Node {
    std::string dir;  // the state folder
    std::vector<CgroupMount> mounts;
    std::function<std::string()> name;  // asked only where several slurmd share the machine
    uid_t viewer = 0;                   // root sees every job, and others their own
    std::vector<Membership> init = {};  // the cgroups of PID 1

    static Node here(std::string dir);
};

// Those nearest to their limits come first.
Result<std::vector<RunningJob>> running_jobs(const Node& node);

// Adds a reading of the job's cgroup to the record of a job that is still running.
void bring_up_to_date(Record& record);

// The login name, or else the number.
std::string user_name(uid_t uid);

}  // namespace highwater::cli
