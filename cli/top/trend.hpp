// How fast a job's need is changing now.
#pragma once

#include <optional>
#include <vector>

#include "common/model/memory.hpp"

namespace highwater::cli {

constexpr Milliseconds trend_window = 30s;

// Bytes a second over the last `trend_window` of these moments, which are in order of time.
// It is 0 for a change within the kernel's own batching, and unknown for under half a second.
std::optional<double> growth_rate(const std::vector<Moment>& moments);

// When `room` will have been used up. Unknown if the need is not growing, or not within a year.
std::optional<Milliseconds> time_to_fill(Bytes room, std::optional<double> rate);

}  // namespace highwater::cli
