#include "common/advice/waste.hpp"

#include <algorithm>

namespace highwater {
namespace {

std::optional<double> share_needed(const JobRecord& run, const std::optional<Advice>& advice) {
    // The kill proves that the request was full, whatever a stock plugin's last poll saw.
    if (advice && advice->basis == Basis::killed) return 1;

    const JobAccount& account = *run.account;
    const Record& node = run.fullest();
    if (!node.usage.need || node.job.requested <= Bytes{} || account.between_polls ||
        account.measured_nodes < account.nodes) {
        return std::nullopt;
    }
    return std::min(1.0, ratio(node.usage.need->estimate, *node.job.requested));
}

}  // namespace

Waste& Waste::operator+=(const Waste& other) {
    jobs += other.jobs;
    oom_jobs += other.oom_jobs;
    measured_jobs += other.measured_jobs;
    stock_jobs += other.stock_jobs;
    whole_node_jobs += other.whole_node_jobs;
    requested += other.requested;
    needed += other.needed;
    unmeasured += other.unmeasured;
    stock_requested += other.stock_requested;
    whole_node_wasted += other.whole_node_wasted;
    return *this;
}

Waste waste_of(const JobRecord& run, const std::optional<Advice>& advice, bool whole_nodes) {
    const JobAccount& account = *run.account;
    const double reserved = ratio(account.memory.value_or(Bytes{}), gib(1)) *
                            in_seconds(account.elapsed) / in_seconds(1h);
    Waste waste{.jobs = 1, .oom_jobs = run.out_of_memory() ? 1U : 0U};
    const auto share = share_needed(run, advice);
    if (!share || !account.memory) {
        waste.unmeasured = reserved;
        return waste;
    }
    waste.measured_jobs = 1;
    waste.requested = reserved;
    waste.needed = reserved * *share;

    // Once a site has changed to Highwater, its older rows are of unknown origin.
    if (account.gatherer == Gatherer::stock || account.gatherer == Gatherer::unknown) {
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
