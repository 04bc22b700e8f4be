// The kinds of memory that a cgroup holds, and which of them are needed.
#pragma once

#include <algorithm>
#include <optional>

#include "common/base/units.hpp"

namespace highwater {

// What a cgroup holds at one instant. The kinds do not overlap.
struct Breakdown {
    Bytes anonymous;
    Bytes shared;  // shared memory and tmpfs files
    Bytes locked;  // file pages pinned by mlock, and ramfs
    Bytes kernel;  // page tables and other kernel memory that cannot be reclaimed
    Bytes swap;
    Bytes cache;  // page cache and reclaimable slab: charged, but not needed

    [[nodiscard]] constexpr Bytes need() const {
        return anonymous + shared + locked + kernel + swap;
    }
    bool operator==(const Breakdown&) const = default;
};

struct Moment {
    WallTime time;
    Breakdown held;

    bool operator==(const Moment&) const = default;
};

// The most that was needed at one instant: low <= estimate <= high.
struct Need {
    Bytes estimate;
    Bytes low;
    std::optional<Bytes> high;  // sampled PSS cannot rule anything out

    bool operator==(const Need&) const = default;
};

// Two readings of one peak differ a little, if only by the processes that start and end meanwhile.
constexpr bool same_level(Bytes one, Bytes other) {
    return distance(one, other) <= std::max(mib(2), std::max(one, other) / 32);
}

enum class MeasuredBy { samples, probe };

// One look at a memory cgroup's files. The counters run from the cgroup's creation.
struct MemoryReading {
    Breakdown held;
    Bytes charged;
    Bytes drift;   // how far `charged` moved while the files were being read
    Bytes mapped;  // the cache and shared memory that processes have mapped
    Bytes dirty;   // the cache that is dirty or under writeback

    // These four are parts of `held.cache`.
    Bytes reclaimable_slab;
    Bytes lazily_freed;   // given up with MADV_FREE, though it may have been written again since
    Bytes unmapped_huge;  // the freed parts of huge pages, which the kernel splits off on demand
    Bytes unmapped_lazily_freed;  // no longer mapped, but not yet freed: a process is exiting

    Bytes swap_cache;  // in memory and in swap at once, and counted as memory
    Bytes zswap;       // the compressed pages, which are in `charged` but count only as swap

    // The parts of kernel memory that the reader could only guess to be needed, or to be cache.
    Bytes kernel_maybe_cache;
    Bytes cache_maybe_kernel;

    std::optional<Bytes> peak;         // of `charged`
    std::optional<Bytes> recent_peak;  // of `charged`, since the reading before
    Bytes swap_peak;  // the most that was ever in swap, where the kernel keeps that

    std::uint64_t faults = 0;
    std::uint64_t major_faults = 0;
    std::optional<std::uint64_t> huge_faults;  // those that allocated a huge page
    std::optional<Bytes> evicted;              // taken back by reclaim
    std::optional<std::uint64_t> uncharges;    // pages given up; a huge page counts once
    std::optional<Bytes> refaulted;            // evicted cache that had to be read again

    // The part of `held.cache` that was anonymous memory, and that no process maps any more.
    [[nodiscard]] Bytes unmapped_anonymous() const { return unmapped_huge + unmapped_lazily_freed; }

    bool operator==(const MemoryReading&) const = default;
};

}  // namespace highwater
