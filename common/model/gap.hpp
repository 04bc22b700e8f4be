// What a cgroup can have needed in the gap between two samples. docs/method.md has the overview.
#pragma once

#include "common/model/observation.hpp"

namespace highwater {

// One cgroup's part of a CgroupSample.
struct Sample {
    Clock::time_point time;
    WallTime wall;
    MemoryReading memory;
    NodeHugeFaults node_huge_faults;
};

// Levels that the need cannot have passed, going by the cgroup's own counters. Which of them it
// reached is for the processes' high-water marks to say.
struct Ceilings {
    Bytes by_faults;          // through page faults, even if all cache was gone for a moment
    Bytes with_lazily_freed;  // the same, if every lazily freed page was written again
    Bytes beside_cache;       // through page faults, if cache that was not evicted stayed
    Bytes by_peak;            // by any means, if such cache stayed
    Bytes above_all_cache;    // what the peak counter leaves room for above both samples' cache
    Bytes outside_processes;  // the part that is in no process's resident size
    Moment base;              // the higher sample of the gap with the highest `by_faults`

    // Makes these the ceilings of both stretches of time.
    void extend(const Ceilings& other);
};

// The top of a gap, as the probe measured it.
struct Measured {
    Moment top;
    Bytes low;
    Bytes high;
    Bytes mapped = {};  // the need at the top, if what was lazily freed had been written again
};

class Gap {
public:
    // Both samples must outlive it.
    Gap(const Sample& start, const Sample& end, const NodeTraits& node);

    // The higher of the two samples, and bounds that allow for how the kernel counts.
    [[nodiscard]] Measured at_samples() const;

    // `lazily_freed` is what was passed to MADV_FREE within the gap.
    [[nodiscard]] Measured by_probe(const ProbePeaks& peaks, Bytes lazily_freed) const;

    // `reused` is the lazily freed memory that is known to have been written again.
    [[nodiscard]] Ceilings ceilings(Bytes reused) const;

    // The need if nothing had been given back.
    [[nodiscard]] Bytes all_growth() const;

    // How much went on, which sets the pace of sampling.
    [[nodiscard]] Bytes movement() const;

private:
    [[nodiscard]] Moment higher_sample() const;
    [[nodiscard]] std::uint64_t faults() const;
    [[nodiscard]] std::optional<std::uint64_t> huge_faults() const;
    [[nodiscard]] Bytes faulted() const;
    [[nodiscard]] Bytes faulted_on_files() const;
    [[nodiscard]] Bytes grown_without_faults() const;
    [[nodiscard]] std::optional<Bytes> highest_total() const;
    [[nodiscard]] Bytes evicted() const;
    [[nodiscard]] Bytes mapped_at(const ProbePeaks& peaks) const;
    [[nodiscard]] Bytes kernel_at(const ProbePeaks& peaks, Bytes lists) const;

    const Sample& start_;
    const Sample& end_;
    const MemoryReading& before_ = start_.memory;
    const MemoryReading& after_ = end_.memory;
    NodeTraits node_;
};

}  // namespace highwater
