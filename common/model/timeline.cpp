#include "common/model/timeline.hpp"

#include <algorithm>
#include <utility>

namespace highwater {

void Timeline::add(const Moment& moment) {
    place(moment);
    while (points_.size() > capacity) {
        slot_ *= 2;
        for (const Moment& point : std::exchange(points_, {})) place(point);
    }
}

void Timeline::add(const std::vector<Moment>& moments) {
    for (const Moment& moment : moments) add(moment);
}

void Timeline::place(const Moment& moment) {
    const auto slot_of = [&](const Moment& point) { return point.time.time_since_epoch() / slot_; };
    const auto kept = std::ranges::lower_bound(points_, slot_of(moment), {}, slot_of);
    if (kept == points_.end() || slot_of(*kept) != slot_of(moment)) {
        points_.insert(kept, moment);
        return;
    }
    const Bytes cache = std::max(kept->held.cache, moment.held.cache);
    if (moment.held.need() >= kept->held.need()) *kept = moment;
    kept->held.cache = cache;
}

}  // namespace highwater
