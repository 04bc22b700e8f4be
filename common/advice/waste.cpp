#include "common/advice/waste.hpp"

#include <algorithm>

namespace highwater {
namespace {

// A stock plugin first polls as a task starts. If it saw no more than a shell holds, the job may
// well have ended before the next poll.
constexpr Bytes least_believable_stock_figure = mib(16);

std::optional<double> share_needed(const Run& run) {
    // The kill proves that the request was full, whatever a stock plugin's last poll saw.
    if (run.killed_by_request()) return 1;

    const auto& node = run.fullest;
    if (!node || node->share <= Bytes{} || run.measured_nodes < run.allocation.nodes ||
        (!run.measured() && node->need < least_believable_stock_figure)) {
        return std::nullopt;
    }
    return std::min(1.0, ratio(node->need, *node->share));
}

DeviceHours device_hours(std::uint32_t count, Milliseconds elapsed, std::optional<double> share) {
    const double hours = count * in_seconds(elapsed) / in_seconds(1h);
    if (!share) return {.unmeasured = hours};
    return {.measured = hours, .used = hours * std::min(*share, 1.0)};
}

// A record of only some of the nodes does not speak for the rest.
std::optional<double> share_of_cpus(const Run& run) {
    if (!run.cpu || run.cpu->nodes < run.allocation.nodes) return std::nullopt;
    return CpuUse{run.cpu->time, run.allocation.elapsed, run.allocation.cpus}.efficiency();
}

}  // namespace

DeviceHours& DeviceHours::operator+=(const DeviceHours& other) {
    measured += other.measured;
    used += other.used;
    unmeasured += other.unmeasured;
    return *this;
}

double Waste::wasted(Resource resource) const {
    if (resource == Resource::memory) return wasted();
    return (resource == Resource::cpu ? cpus : gpus).idle();
}

Waste& Waste::operator+=(const Waste& other) {
    jobs += other.jobs;
    oom_jobs += other.oom_jobs;
    measured_jobs += other.measured_jobs;
    stock_jobs += other.stock_jobs;
    history_jobs += other.history_jobs;
    whole_node_jobs += other.whole_node_jobs;
    requested += other.requested;
    needed += other.needed;
    unmeasured += other.unmeasured;
    stock_requested += other.stock_requested;
    whole_node_wasted += other.whole_node_wasted;
    cpus += other.cpus;
    gpus += other.gpus;
    polled_gpu_jobs += other.polled_gpu_jobs;
    return *this;
}

Waste waste_of(const Run& run, bool whole_nodes) {
    const Allocation& allocation = run.allocation;
    const double reserved = ratio(allocation.memory.value_or(Bytes{}), gib(1)) *
                            in_seconds(allocation.elapsed) / in_seconds(1h);
    Waste waste{.jobs = 1, .oom_jobs = run.kills.any() ? 1U : 0U};
    waste.cpus = device_hours(allocation.cpus, allocation.elapsed, share_of_cpus(run));
    const auto busy = run.gpus.busy_share(allocation.elapsed);
    waste.gpus = device_hours(run.gpus.given, allocation.elapsed, busy);
    waste.polled_gpu_jobs = busy && run.gpus.polled ? 1 : 0;

    const auto share = share_needed(run);
    if (!share || !allocation.memory) {
        waste.unmeasured = reserved;
        return waste;
    }
    waste.measured_jobs = 1;
    waste.requested = reserved;
    waste.needed = reserved * *share;
    waste.history_jobs = run.from_history ? 1 : 0;
    if (!run.measured()) {
        waste.stock_jobs = 1;
        waste.stock_requested = reserved;
    }
    if (whole_nodes) {
        waste.whole_node_jobs = 1;
        waste.whole_node_wasted = waste.wasted();
    }
    return waste;
}

}  // namespace highwater
