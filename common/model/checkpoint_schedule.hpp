// When a running step saves its record. A checkpoint is what remains if slurmstepd is killed, and
// what 'highwater show' reads meanwhile.
#pragma once

#include <algorithm>

#include "common/base/units.hpp"

namespace highwater {

class CheckpointSchedule {
public:
    CheckpointSchedule(std::size_t tasks, Clock::time_point now)
        : soonest_(std::min<Milliseconds>(longest_gap, 1s + 50ms * tasks)), saved_at_(now) {}

    // `events` counts what a reader should learn of soon: OOM kills, giving up on the probe, and
    // each rise of the peak on a GPU.
    [[nodiscard]] bool is_due(Clock::time_point now, Bytes need, std::size_t events) const {
        const bool news =
            !need_ || events > events_ || need > *need_ + std::max(mib(2), *need_ / 50);
        return now - saved_at_ >= (news ? soonest_ : longest_gap);
    }

    void note_saved(Clock::time_point now, Bytes need, std::size_t events) {
        saved_at_ = now;
        need_ = need;
        events_ = events;
    }

private:
    static constexpr Milliseconds longest_gap = 30s;

    Milliseconds soonest_;  // a record grows with its tasks
    Clock::time_point saved_at_;
    std::optional<Bytes> need_;
    std::size_t events_ = 0;
};

}  // namespace highwater
