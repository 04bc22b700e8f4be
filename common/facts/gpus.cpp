#include "common/facts/gpus.hpp"

#include <algorithm>

#include "common/record/gpus.hpp"

namespace highwater {

std::optional<double> RunGpus::busy_share(Milliseconds elapsed) const {
    if (!busy || given == 0 || elapsed <= 0ms) return std::nullopt;
    return std::min(1.0, in_seconds(*busy) / (in_seconds(elapsed) * given));
}

RunGpus gpus_of(std::span<const Record> nodes) {
    RunGpus gpus;
    for (const Record& node : nodes) {
        for (const GpuUse& gpu : node.gpus) {
            gpus.cards.push_back({node.job.node, gpu});
            gpus.cards.back().use.timeline = {};
        }
    }
    if (gpus.cards.empty()) return gpus;

    gpus.given = static_cast<std::uint32_t>(gpus.cards.size());
    gpus.whole = true;
    gpus.busy = 0us;
    std::uint32_t unused = 0;
    for (const RunCard& card : gpus.cards) {
        const GpuUse& gpu = card.use;
        keep_larger(gpus.peak, known_peak(gpu));
        keep_larger(gpus.peak_kind, {peak_kind_of(gpu)});
        keep_larger(gpus.is_host_memory, gpu.is_host_memory);
        if (gpu.total) {
            gpus.smallest_card = std::min(*gpu.total, gpus.smallest_card.value_or(*gpu.total));
        }
        if (was_never_used(gpu)) ++unused;
        if (!was_read_throughout(gpu)) gpus.whole = false;
        gpus.busy = gpu.stale ? std::nullopt : sum_if_known(gpus.busy, gpu.busy);
    }
    if (gpus.whole) gpus.unused = unused;
    if (!gpus.whole && gpus.peak == Bytes{}) gpus.peak.reset();
    return gpus;
}

void set_given_gpus(RunGpus& gpus, std::uint32_t given) {
    if (given <= gpus.given) return;
    gpus.given = given;
    gpus.whole = false;
    gpus.unused.reset();
    gpus.busy.reset();
    if (gpus.peak == Bytes{}) gpus.peak.reset();
}

bool has_unlisted_memory(const GpuUse& gpu) { return gpu.unlisted >= least_unlisted; }

bool was_never_used(const GpuUse& gpu) {
    return gpu.total && !gpu.used.value_or(true) && !gpu.stale && !has_unlisted_memory(gpu);
}

GpuPeakKind peak_kind_of(const GpuUse& gpu) {
    if (has_unlisted_memory(gpu)) return GpuPeakKind::beside_unlisted;
    return gpu.looks_reserved ? GpuPeakKind::reserved : GpuPeakKind::plain;
}

}  // namespace highwater
