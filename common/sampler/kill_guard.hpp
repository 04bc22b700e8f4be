// Sees a step through an OOM kill, so that the kernel takes no second victim.
//
// Until a victim has given its memory back, the job's limit is still full, and whatever is
// allocated meanwhile calls the OOM killer again. So the sampler pauses. Slurm's own threads do
// not, and so slurmstepd is shielded for as long as its tasks run.
#pragma once

#include <mutex>
#include <optional>

#include "common/base/oom_shield.hpp"
#include "common/base/units.hpp"

namespace highwater {

class KillGuard {
public:
    explicit KillGuard(OomShield& shield) : shield_(shield, std::defer_lock) {}

    // Until when the sampler must leave memory alone, if it must. `ran_out` is whether the OOM
    // killer has been at work since the last call, and is missing where the kernel does not say.
    std::optional<Clock::time_point> pause_until(std::optional<bool> ran_out,
                                                 Clock::time_point now);

    // Leaves slurmstepd as Slurm made it, for good.
    void note_last_task_ended();

private:
    void set_shield(bool up);

    std::unique_lock<OomShield> shield_;
    std::optional<Clock::time_point> kill_over_at_;
    bool has_tasks_ = true;
};

}  // namespace highwater
