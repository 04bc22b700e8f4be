// Lets a test see how long the plugins would wait, exactly and without waiting.
#pragma once

#include <functional>

#include "common/base/units.hpp"

namespace fake {

// While one exists, the monotonic clock moves only when a wait that nothing will end is cut short,
// and then by just the time that the wait had asked for. The host's speed plays no part.
//
// A helper is taken to have said all that it will once it has read its request. That is true of
// the two stand-ins, and not of the real one.
struct SimulatedTime {
    SimulatedTime();
    SimulatedTime(const SimulatedTime&) = delete;
    SimulatedTime& operator=(const SimulatedTime&) = delete;
    ~SimulatedTime();
};

// Moves the clock on, with no sample taken meanwhile. Needs SimulatedTime.
void skip(std::chrono::milliseconds time);

// For how long `call` holds up Slurm's thread, which is the main one here. Needs SimulatedTime.
std::chrono::milliseconds time_taken_by(const std::function<void()>& call);

// Lets the sampler run in steps of 100 ms until `happened`, for an hour at most. Returns how long
// that took. Needs SimulatedTime.
std::chrono::milliseconds time_until(const std::function<bool()>& happened);

// While one exists, the sampler's thread hangs at its next open() or poll().
struct StuckSampler {
    StuckSampler();
    StuckSampler(const StuckSampler&) = delete;
    StuckSampler& operator=(const StuckSampler&) = delete;
    ~StuckSampler();

    static void wait_until_it_hangs();
};

// For the stand-ins of the calls at which the sampler can hang.
void hang_if_stuck();

}  // namespace fake
