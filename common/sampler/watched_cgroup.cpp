#include "common/sampler/watched_cgroup.hpp"

namespace highwater {
namespace {

Sample unused_cgroup(Sample start) {
    start.memory = {};
    start.memory.peak = start.memory.evicted = Bytes{};
    start.memory.huge_faults = start.memory.uncharges = 0;
    return start;
}

}  // namespace

WatchedCgroup::WatchedCgroup(CgroupPath path, const Sample& start)
    : path_(std::move(path)), cgroup_(open_cgroup(path_)), estimator_(unused_cgroup(start)) {}

void WatchedCgroup::disregard_past() {
    if (!read()) return;
    Sample start = latest();
    start.memory = *std::exchange(unjudged_, std::nullopt);
    estimator_ = Estimator(start);
    measured_ = true;
}

bool WatchedCgroup::read() {
    unjudged_ = known(cgroup_->memory());
    return unjudged_.has_value();
}

Bytes WatchedCgroup::unjudged_change() const {
    if (!unjudged_) return {};
    const MemoryReading& before = latest().memory;
    const MemoryReading& now = *unjudged_;
    const auto huge = rise(before.huge_faults.value_or(0), now.huge_faults.value_or(0));
    return distance(before.held.need(), now.held.need()) +
           distance(before.held.cache, now.held.cache) +
           (now.peak.value_or(Bytes{}) - before.peak.value_or(Bytes{})) +
           pages(rise(before.faults, now.faults)) + huge_pages(huge);
}

std::optional<Estimator::Update> WatchedCgroup::judge(Sample now, Trust trust) {
    if (!unjudged_) return std::nullopt;
    now.memory = *std::exchange(unjudged_, std::nullopt);
    measured_ = true;
    return estimator_.add(now, trust);
}

// Once the cgroup is gone, the last figures stand.
void WatchedCgroup::read_cpu() {
    if (const auto cpu = cgroup_->cpu()) cpu_ = cpu;
}

void WatchedCgroup::read_details() {
    if (auto details = cgroup_->details(); details.limit) details_ = std::move(details);
}

Usage WatchedCgroup::usage() const {
    Usage usage;
    usage.limit = details_.limit.value_or(Limit::unlimited()).bytes;
    usage.limit_hits = details_.limit_hits;
    usage.some_stalled = details_.some_stalled;
    usage.all_stalled = details_.all_stalled;
    usage.cpu = cpu_;
    if (!measured_) return usage;

    usage.need = estimator_.need();
    usage.peak = estimator_.peak();
    usage.latest = Moment{latest().wall, latest().memory.held};
    usage.charged_peak = latest().memory.peak;
    usage.refaulted = latest().memory.refaulted;
    return usage;
}

}  // namespace highwater
