// Reads the cgroup of the job that the command runs in, less what its slurmstepds hold.
#pragma once

#include "cli/run/process_tree.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "common/kernel/stat_flush.hpp"
#include "common/model/stepd_share.hpp"
#include "common/record/record.hpp"

namespace highwater::run {

class JobCgroup {
public:
    explicit JobCgroup(StepCgroups cgroups);

    // Much cheaper than a reading.
    bool has_changed() { return job_->changed_since(latest_); }
    std::optional<MemoryReading> read();

    // As they are now, without counting as a sample.
    std::optional<std::uint64_t> read_huge_faults();

    // Before a last reading, since no later one would show what it missed.
    void flush_stat() const { flush_.force(); }

    // Adds the processes of the job's other steps to the tree, whenever the cgroup has had faults
    // that the tree does not explain. Returns false if that is so in this gap.
    bool is_explained_by(ProcessTree& tree, const TreeChanges& changes, Clock::time_point now);

    // `record` has one step.
    void describe(Record& record) const;

private:
    void list_processes(ProcessTree& tree);

    StepCgroups cgroups_;
    std::unique_ptr<Cgroup> job_;
    StatFlush flush_;
    MemoryReading latest_;
    std::optional<MemoryReading> first_;
    StepdShare stepd_;
    std::uint64_t explained_faults_ = 0;
    bool wants_listing_ = true;
    Clock::time_point may_list_at_;
};

}  // namespace highwater::run
