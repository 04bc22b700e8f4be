// What the counters say about the time between two samples. docs/method.md explains the reasoning.
#pragma once

#include "common/model/memory.hpp"

namespace highwater {

struct Sample {
    Clock::time_point time;
    WallTime wall;
    MemoryReading memory;

    // Read just before and just after `memory`, so a gap's figures span all of the gap.
    std::optional<NodeActivity> node_before;
    std::optional<NodeActivity> node_after;
};

// Each size but the last two is a level that the need may have reached in the gap.
struct Gap {
    Bytes seen;      // the higher of the two samples
    Bytes certain;   // it was reached
    Bytes by_peak;   // the kernel's peak counter says it was reached, and cache cannot explain it
    Bytes room;      // a spike that the peak counter did not show cannot plausibly have passed it
    Bytes possible;  // nothing rules it out

    Bytes untraced;  // faulted in and gone again: one spike, or the same memory used many times
    Bytes moved;     // how much went on, which sets the pace of sampling
};

Gap weigh_gap(const Sample& start, const Sample& end);

}  // namespace highwater
