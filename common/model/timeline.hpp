// Memory over time, in a fixed amount of space.
#pragma once

#include <vector>

#include "common/model/memory.hpp"

namespace highwater {

// Time is cut into slots, and each slot keeps the moment of its highest need, with the slot's
// highest cache. Whenever the points no longer fit, the slots double in length. No peak is ever
// averaged away.
class Timeline {
public:
    static constexpr std::size_t capacity = 128;

    void add(const Moment& moment);
    void add(const std::vector<Moment>& moments);

    // In order of time. Slots in which nothing was sampled have no point.
    [[nodiscard]] const std::vector<Moment>& points() const { return points_; }

private:
    void place(const Moment& moment);

    Milliseconds slot_ = 16ms;
    std::vector<Moment> points_;
};

}  // namespace highwater
