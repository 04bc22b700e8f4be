// Memory over time, in a fixed amount of space.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "common/model/memory.hpp"

namespace highwater {

// Keeps the moment of the higher need, with the higher cache.
inline void keep_higher(Moment& kept, const Moment& other) {
    const Bytes cache = std::max(kept.held.cache, other.held.cache);
    if (other.held.need() >= kept.held.need()) kept = other;
    kept.held.cache = cache;
}

// Time is cut into slots, and each slot keeps its highest point, as keep_higher() judges it.
// Whenever the points no longer fit, the slots double in length. No peak is ever averaged away.
template <class Point>
class TimelineOf {
public:
    static constexpr std::size_t capacity = 128;

    void add(const Point& point) {
        place(point);
        while (points_.size() > capacity) {
            slot_ *= 2;
            for (const Point& earlier : std::exchange(points_, {})) place(earlier);
        }
    }

    void add(const std::vector<Point>& points) {
        for (const Point& point : points) add(point);
    }

    // In order of time. Slots in which nothing was sampled have no point.
    [[nodiscard]] const std::vector<Point>& points() const { return points_; }

private:
    void place(const Point& point) {
        const auto slot_of = [&](const Point& of) { return of.time.time_since_epoch() / slot_; };
        const auto kept = std::ranges::lower_bound(points_, slot_of(point), {}, slot_of);
        if (kept == points_.end() || slot_of(*kept) != slot_of(point)) {
            points_.insert(kept, point);
        } else {
            keep_higher(*kept, point);
        }
    }

    Milliseconds slot_ = 16ms;
    std::vector<Point> points_;
};

using Timeline = TimelineOf<Moment>;

}  // namespace highwater
