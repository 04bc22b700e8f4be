// The loop of one step: samples, scans and checkpoints, each when it is due. It lives on the
// sampler's thread and shares nothing.
#pragma once

#include "common/model/checkpoint_schedule.hpp"
#include "common/sampler/gpu_watcher.hpp"
#include "common/sampler/helper_keeper.hpp"
#include "common/sampler/kill_guard.hpp"
#include "common/sampler/limit_warning.hpp"
#include "common/sampler/memory_source.hpp"

namespace highwater {

class StepSampler {
public:
    // Call this while the tasks wait to be released, after Slurm has placed them.
    StepSampler(StepSetup setup, const std::shared_ptr<const HelperProgram>& helper,
                const std::vector<TaskIdentity>& tasks);
    StepSampler(const StepSampler&) = delete;
    StepSampler& operator=(const StepSampler&) = delete;

    // Does whatever is due, and says when to call again.
    Wakeup run_due_work();

    // Reads every task now. Until the deadline it also waits for the helper to scan them.
    void refresh(Clock::time_point deadline);

    // A process that the extern step has adopted.
    void adopt(pid_t pid);

    void finish_task(std::uint32_t id);

    // Takes the last readings and lets the helper go. Only record() is of use afterwards.
    void finish();

    void mark_stale() { stale_ = true; }

    // Null if nothing has changed since the last one.
    std::shared_ptr<const Snapshot> new_snapshot();

    // The job, as this step has seen it.
    Record record();

    [[nodiscard]] const Trace* trace() const { return memory_->trace(); }

private:
    std::unique_ptr<MemorySource> open_source();
    void watch_gpus(const HelperProgram& helper);
    MemoryStatus sample(TasksToRead tasks);
    void request_scan(Clock::time_point now, const ScanSchedule::Hints& hints);
    void take_scan_reply(Clock::time_point deadline);
    void checkpoint_if_due(Clock::time_point now, const MemoryStatus& status);
    [[nodiscard]] Snapshot snapshot() const;

    const StepSetup setup_;
    WallTime started_ = wall_now();
    std::vector<StepTask> tasks_;
    ProcessModel processes_;
    ScanPolicy scan_policy_ = ScanPolicy::only_source();
    std::unique_ptr<MemorySource> memory_;
    std::optional<HelperKeeper> helper_;  // until the step has finished
    std::optional<GpuWatcher> gpus_;      // if it was given any

    SampleTimer samples_;
    ScanSchedule scans_;
    CheckpointSchedule checkpoints_;
    LimitWarning warning_;
    KillGuard kill_guard_{OomShield::of_this_process()};

    std::optional<JobFootprint> footprint_;  // once the last task has exited
    bool frees_lazily_ = false;
    bool stale_ = false;
    bool changed_ = true;
    std::uint64_t published_version_ = 0;
};

}  // namespace highwater
