// What a job held on one GPU. A MIG slice counts as a card of its own.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "common/base/units.hpp"

namespace highwater {

// Below this, what no process is listed for is the driver's own bookkeeping.
inline constexpr Bytes least_unlisted = mib(256);

struct GpuMoment {
    WallTime time;
    Bytes held;
};

inline void keep_higher(GpuMoment& kept, const GpuMoment& other) {
    if (other.held >= kept.held) kept = other;
}

struct GpuUse {
    std::uint32_t index = 0;  // on its node, as in SLURM_JOB_GPUS
    std::optional<std::string> uuid;
    std::optional<std::string> name;
    std::optional<Bytes> total;

    // The most that the job's own processes held at one instant. Frameworks hold more than they
    // need, so this is not called a need.
    std::optional<Bytes> peak;
    std::optional<Bytes> peak_high;  // an upper bound, where the driver's accounting is on
    std::optional<Bytes> latest;

    // The most that was in use beyond what the driver lists for processes, while the job had the
    // card to itself. Managed memory shows only here.
    std::optional<Bytes> unlisted;

    std::optional<bool> used;                     // whether any process of the job was seen on it
    std::optional<Microseconds> busy;             // how long it computed for the job
    std::optional<unsigned> utilization_percent;  // `busy`, over the job's time on the node

    bool looks_reserved = false;  // most of the card was taken at once, and never given back
    bool is_host_memory = false;  // as on an MI300A, whose allocations no cgroup is charged for
    bool stale = false;           // the driver stopped answering, so `peak` may be too low
    std::vector<GpuMoment> timeline;

    static auto fields(auto& self) {
        return std::tie(self.index, self.uuid, self.name, self.total, self.peak, self.peak_high,
                        self.latest, self.unlisted, self.used, self.busy, self.looks_reserved,
                        self.is_host_memory, self.stale, self.timeline);
    }
};

}  // namespace highwater
