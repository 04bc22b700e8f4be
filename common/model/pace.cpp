#include "common/model/pace.hpp"

#include <algorithm>

namespace highwater {

Clock::duration Budget::time_to_earn(std::chrono::duration<double> amount) const {
    return std::chrono::duration_cast<Clock::duration>(amount / share_);
}

void Budget::spend(Microseconds cost, Clock::time_point now) {
    full_at_ = std::max(full_at_, now) + time_to_earn(cost);
}

Clock::time_point Budget::affords_at(double reserve) const {
    return full_at_ - time_to_earn(savings_ * (1 - reserve));
}

Pace::Pace(Milliseconds shortest, Milliseconds longest)
    : shortest_(shortest), longest_(std::max(shortest, longest)), interval_(shortest) {}

Milliseconds Pace::after(Clock::duration gap, Bytes moved, Bytes need) {
    using Seconds = std::chrono::duration<double>;

    // The aim is a sample for each hundredth of the need that moves. Extra samples, such as
    // those that sstat asks for, do not hasten the slowing down.
    const Bytes stride = std::max(mib(2), need / 100);
    Seconds wanted = std::max<Seconds>(interval_, std::min<Seconds>(gap, interval_) * 1.25);
    if (moved > stride / 2) wanted = std::min<Seconds>(wanted, gap * ratio(stride, moved));

    // In a long gap, all the movement may have been in the last instant.
    if (moved > stride * 4) wanted = std::min<Seconds>(wanted, shortest_ * 4);

    interval_ = std::clamp(std::chrono::ceil<Milliseconds>(wanted), shortest_, longest_);
    return interval_;
}

void SampleTimer::note_sample(Clock::time_point now, Bytes moved, Bytes need,
                              Milliseconds longest_rest) {
    const Milliseconds gap = pace_.after(now - sampled_at_, moved, need);
    if (gap < pace_.longest() || moved > mib(1)) moved_at_ = now;
    const auto rest =
        std::min<Clock::duration>((now - moved_at_) / flat_time_per_rest, longest_rest);
    due_at_ = now + std::max<Clock::duration>(gap, rest);
    sampled_at_ = now;
}

void SampleTimer::note_cost(Microseconds cost) {
    budget_.spend(cost, sampled_at_);
    due_at_ = std::max(due_at_, std::min(budget_.affords_at(), sampled_at_ + pace_.longest()));
}

}  // namespace highwater
