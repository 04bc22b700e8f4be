// When to sample next, and how much may be spent on it.
#pragma once

#include "common/base/units.hpp"

namespace highwater {

// An allowance of time that is earned as a share of the time that passes.
class Budget {
public:
    Budget(double share, Milliseconds savings) : share_(share), savings_(savings) {}

    // Spending may overdraw it.
    void spend(Microseconds cost, Clock::time_point now);

    // When `reserve` of the savings, from 0 to 1, will be there again.
    [[nodiscard]] Clock::time_point affords_at(double reserve = 0) const;

private:
    [[nodiscard]] Clock::duration time_to_earn(std::chrono::duration<double> amount) const;

    double share_;
    Milliseconds savings_;
    Clock::time_point full_at_ = Clock::time_point::min() + 24h * 365 * 100;
};

// Samples often while memory moves, and slows down gradually once it stops.
class Pace {
public:
    Pace(Milliseconds shortest, Milliseconds longest);

    // `moved` is what went on in the last gap, and `need` the peak so far.
    Milliseconds after(Clock::duration gap, Bytes moved, Bytes need);

    [[nodiscard]] Milliseconds longest() const { return longest_; }

private:
    Milliseconds shortest_;
    Milliseconds longest_;
    Milliseconds interval_;
};

// A step that has been flat for some time may rest for this share of it.
constexpr int flat_time_per_rest = 10;

// When a step's next sample is due: at its pace, as far as its share of a CPU allows.
class SampleTimer {
public:
    SampleTimer(Milliseconds shortest, Milliseconds longest, Clock::time_point now)
        : pace_(shortest, longest), moved_at_(now), sampled_at_(now), due_at_(now + shortest) {}

    // After any sample, also one that was asked for out of turn.
    // `longest_rest` is for a step whose peaks are kept meanwhile by the probe.
    void note_sample(Clock::time_point now, Bytes moved, Bytes need,
                     Milliseconds longest_rest = {});

    // The CPU time that the last sample took.
    void note_cost(Microseconds cost);

    [[nodiscard]] Clock::time_point due_at() const { return due_at_; }

private:
    Pace pace_;
    Budget budget_{0.01,
                   1s};  // a job that never holds still gets 1% of a core, after the first second
    Clock::time_point moved_at_;
    Clock::time_point sampled_at_;
    Clock::time_point due_at_;
};

}  // namespace highwater
