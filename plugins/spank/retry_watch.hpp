// Watches one step of a job that may have to run again, and starts highwater-sizing when the step
// has had an OOM kill, or when a job that was lowered has failed or is about to time out.
//
// It goes by the count of kills in the step's cgroup, as Slurm does. So it needs neither the
// sampler nor the state folder. A step that has cause for a retry does not end until slurmctld has
// answered, which keeps the job RUNNING.
#pragma once

#include <memory>

#include "common/base/worker.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {

class RetryWatch {
public:
    class State;

    // Null for a job that cannot have asked for a retry.
    static std::unique_ptr<RetryWatch> start(spank_t spank, const StepContext& step,
                                             unsigned most_retries);

    RetryWatch(const StepContext& step, std::shared_ptr<State> state);

    void task_forked(spank_t spank);
    void task_exited(spank_t spank);
    void step_ends();

private:
    std::shared_ptr<State> state_;  // outlives this, if the worker is stuck
    Worker worker_;
    bool is_batch_;
    std::uint32_t tasks_left_;
    bool forked_ = false;
    bool script_failed_ = false;
};

}  // namespace highwater
