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

}  // namespace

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
    return *this;
}

Waste waste_of(const Run& run, bool whole_nodes) {
    const Allocation& allocation = run.allocation;
    const double reserved = ratio(allocation.memory.value_or(Bytes{}), gib(1)) *
                            in_seconds(allocation.elapsed) / in_seconds(1h);
    Waste waste{.jobs = 1, .oom_jobs = run.kills.any() ? 1U : 0U};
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
