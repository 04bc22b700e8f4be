#include "common/record/gpus.hpp"

#include <algorithm>
#include <cmath>

#include "common/model/timeline.hpp"

namespace highwater {
namespace {

WallTime last_seen(const GpuUse& gpu) {
    return gpu.timeline.empty() ? WallTime{} : gpu.timeline.back().time;
}

// A step that ended before the driver had started knows only that it was given the card.
bool was_read(const GpuUse& gpu) { return gpu.total.has_value(); }

void merge_gpu(GpuUse& gpu, const GpuUse& other) {
    const bool stale = gpu.stale || other.stale;
    if (!was_read(gpu)) {
        gpu = other;
    } else if (was_read(other)) {
        if (other.peak > gpu.peak) gpu.looks_reserved = other.looks_reserved;
        if (last_seen(other) > last_seen(gpu)) gpu.latest = other.latest;
        keep_larger(gpu.peak, other.peak);
        gpu.peak_high = gpu.peak_high && other.peak_high ? std::max(gpu.peak_high, other.peak_high)
                                                         : std::nullopt;
        keep_larger(gpu.unlisted, other.unlisted);
        keep_larger(gpu.used, other.used);
        gpu.busy = sum_if_known(gpu.busy, other.busy);

        TimelineOf<GpuMoment> timeline;
        timeline.add(gpu.timeline);
        timeline.add(other.timeline);
        gpu.timeline = timeline.points();
    }
    gpu.stale = stale;
}

}  // namespace

void merge_gpus(std::vector<GpuUse>& gpus, const std::vector<GpuUse>& others) {
    for (const GpuUse& other : others) {
        const auto same = std::ranges::lower_bound(gpus, other.index, {}, &GpuUse::index);
        if (same != gpus.end() && same->index == other.index) {
            merge_gpu(*same, other);
        } else {
            gpus.insert(same, other);
        }
    }
}

void set_gpu_utilization(Record& record) {
    if (record.steps.empty()) return;
    const auto time = std::ranges::max_element(record.steps, {}, &StepRecord::updated)->updated -
                      std::ranges::min_element(record.steps, {}, &StepRecord::started)->started;
    for (GpuUse& gpu : record.gpus) {
        gpu.utilization_percent.reset();
        if (!gpu.busy || gpu.stale || time <= 0ms) continue;
        const double share = std::min(in_seconds(*gpu.busy) / in_seconds(time), 1.0);
        gpu.utilization_percent = static_cast<unsigned>(std::lround(100 * share));
    }
}

const GpuUse* fullest_gpu(const std::vector<GpuUse>& gpus) {
    const auto fullest = std::ranges::max_element(gpus, {}, &GpuUse::peak);
    return fullest != gpus.end() && fullest->peak ? &*fullest : nullptr;
}

bool was_read_throughout(const GpuUse& gpu) {
    return was_read(gpu) && gpu.peak && gpu.used && !gpu.stale;
}

std::optional<Bytes> known_peak(const GpuUse& gpu) {
    return gpu.peak > Bytes{} || was_read_throughout(gpu) ? gpu.peak : std::nullopt;
}

std::optional<Bytes> known_peak(const std::vector<GpuUse>& gpus) {
    const GpuUse* fullest = fullest_gpu(gpus);
    if (fullest == nullptr) return std::nullopt;
    const bool telling = fullest->peak > Bytes{} || std::ranges::all_of(gpus, was_read_throughout);
    return telling ? fullest->peak : std::nullopt;
}

}  // namespace highwater
