// Everything that is measured for one step. It lives on the sampler's thread and shares nothing.
#pragma once

#include "common/kernel/kernel_log.hpp"
#include "common/sampler/helper_keeper.hpp"
#include "common/sampler/memory_watch.hpp"
#include "common/sampler/process_watch.hpp"
#include "common/sampler/step_setup.hpp"

namespace highwater {

class StepSampler {
public:
    // Call this while the tasks wait to be released, after Slurm has placed them.
    StepSampler(StepSetup setup, std::shared_ptr<const HelperProgram> helper,
                const std::vector<TaskIdentity>& tasks);

    // Does whatever is due, and says when to call again.
    Wakeup tend();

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

private:
    void sample(Bytes moved);
    void scan(Clock::time_point now);
    void take_reply(Clock::time_point deadline);
    void read_details();
    void note_remote_memory();
    void note_oom_kills();
    void warn_if_near_limit();
    void checkpoint_if_due(Clock::time_point now);

    [[nodiscard]] std::optional<Bytes> current_need() const;
    [[nodiscard]] std::optional<Need> job_need() const;
    [[nodiscard]] TaskFigures figures_of(std::size_t index) const;
    [[nodiscard]] std::vector<pid_t> step_processes() const;

    struct Task {
        std::uint32_t id = 0;
        std::vector<pid_t> roots;  // more than one only in the extern step
        bool ended = false;
    };

    StepSetup setup_;
    WallTime started_ = wall_now();
    std::vector<Task> tasks_;
    std::optional<MemoryWatch> memory_;
    ProcessWatch processes_;
    std::optional<HelperKeeper> helper_;  // until the step has finished
    std::optional<KernelLog> kernel_log_;

    Pace pace_;
    Budget cpu_budget_{0.01, 1s};
    Clock::time_point sampled_at_ = Clock::now();
    Clock::time_point sample_due_;

    Clock::time_point checkpointed_at_ = Clock::now();
    std::optional<Bytes> checkpointed_need_;
    std::size_t checkpointed_victims_ = 0;

    std::vector<unsigned> local_nodes_;
    std::optional<Bytes> remote_numa_;
    std::vector<OomVictim> victims_;
    std::uint64_t logged_kills_ = 0;
    std::optional<std::uint64_t> counted_kills_;
    bool stale_ = false;

    bool changed_ = true;
    std::uint64_t published_changes_ = 0;
};

}  // namespace highwater
