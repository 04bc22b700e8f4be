#include "common/sampler/kill_guard.hpp"

namespace highwater {

std::optional<Clock::time_point> KillGuard::pause_until(std::optional<bool> ran_out,
                                                        Clock::time_point now) {
    constexpr Milliseconds pause = 1s;
    if (!ran_out.has_value()) {
        set_shield(false);  // nothing would tell us when to give way
        return std::nullopt;
    }

    // A job that is killed over and over is still sampled for half of the time.
    if (*ran_out && kill_over_at_ < now - pause) kill_over_at_ = now + pause;
    if (now < kill_over_at_) return kill_over_at_;

    // If the job still runs out after the pause, it may be slurmstepd that fills the limit.
    // Shielded, it would call the OOM killer for ever. A sample is shielded too, and so has to
    // wait.
    const bool gives_way = *ran_out && shield_.owns_lock();
    set_shield(has_tasks_ && !*ran_out);
    return gives_way ? std::optional(now + pause / 10) : std::nullopt;
}

void KillGuard::note_last_task_ended() {
    has_tasks_ = false;
    set_shield(false);
}

void KillGuard::set_shield(bool up) {
    if (up && !shield_.owns_lock()) shield_.lock();
    if (!up && shield_.owns_lock()) shield_.unlock();
}

}  // namespace highwater
