// What the sampler publishes for Slurm's threads to copy from.
#pragma once

#include <algorithm>
#include <vector>

#include "common/model/figures.hpp"
#include "common/model/step_gpu_use.hpp"

namespace highwater {

struct TaskIdentity {
    std::uint32_t id = 0;
    pid_t pid = 0;  // 0 for an extern step that has no process
};

struct Snapshot {
    std::vector<TaskFigures> tasks;  // in order of their ids
    std::optional<Need> job_need;    // on this node, without slurmstepd
    Bytes stepd;
    StepGpuUse gpus;
    bool gpus_are_ours = false;  // we watch any that the step has, so Slurm's plugin need not
    std::size_t oom_victims = 0;
    bool from_cgroups = false;
    Clock::time_point needs_read_at;  // of the tasks' `current_need`

    [[nodiscard]] const TaskFigures* task(std::uint32_t id) const {
        const auto found = std::ranges::lower_bound(tasks, id, {}, &TaskFigures::id);
        return found != tasks.end() && found->id == id ? &*found : nullptr;
    }
};

}  // namespace highwater
