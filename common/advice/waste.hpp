// What runs reserved and did not need, as sums that can be added up in any grouping.
#pragma once

#include <algorithm>

#include "common/facts/run.hpp"

namespace highwater {

// Hours of CPUs or of GPUs. Those of a run without a figure are neither used nor idle.
struct DeviceHours {
    double measured = 0;
    double used = 0;  // of those that were measured
    double unmeasured = 0;

    [[nodiscard]] double requested() const { return measured + unmeasured; }
    [[nodiscard]] double idle() const { return std::max(0.0, measured - used); }
    [[nodiscard]] bool known() const { return measured > 0 || unmeasured <= 0; }

    DeviceHours& operator+=(const DeviceHours& other);
};

enum class Resource { memory, cpu, gpu };

// Memory is in GiB-hours. A run without a usable figure counts in `jobs`, `oom_jobs` and
// `unmeasured` alone, so that it passes neither for waste nor for need.
struct Waste {
    std::uint64_t jobs = 0;
    std::uint64_t oom_jobs = 0;
    std::uint64_t measured_jobs = 0;
    std::uint64_t stock_jobs = 0;    // measured by one of Slurm's own plugins
    std::uint64_t history_jobs = 0;  // whose figures are from the history
    std::uint64_t whole_node_jobs = 0;

    double requested = 0;
    double needed = 0;
    double unmeasured = 0;
    double stock_requested = 0;
    double whole_node_wasted = 0;

    DeviceHours cpus = {};
    DeviceHours gpus = {};
    std::uint64_t polled_gpu_jobs = 0;  // whose GPUs' figures are from Slurm's own poll

    [[nodiscard]] double wasted() const { return requested - needed; }

    // Wasted GiB-hours, idle CPU-hours or idle GPU-hours.
    [[nodiscard]] double wasted(Resource resource) const;

    Waste& operator+=(const Waste& other);
};

// For a run that has ended. A request has to cover the peak on the fullest node,
// so the run needed that share of all its memory for all its time.
Waste waste_of(const Run& run, bool whole_nodes);

}  // namespace highwater
