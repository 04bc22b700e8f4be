#include "cli/metrics/cgroup_metrics.hpp"

#include "common/render/prometheus.hpp"

namespace highwater::cgroups {

std::string audit_metrics(const Audit& found) {
    std::size_t processes = 0;
    Bytes pinned;
    for (const Leftover& each : found.leftovers) {
        if (each.state != State::stale) continue;
        processes += each.contents.pids.size();
        pinned += each.contents.pinned.value_or(Bytes{});
    }
    const auto gauge = [](std::string_view name, std::string_view help,
                          std::optional<std::uint64_t> count) {
        return count ? highwater::gauge(name, help, {{static_cast<double>(*count)}}) : "";
    };
    return gauge("stale_cgroup_jobs", "Ended jobs that left cgroups behind.",
                 found.count(State::stale)) +
           gauge("stale_cgroup_processes", "Processes that survive in those cgroups.", processes) +
           gauge("stale_cgroup_bytes", "Memory charged to those cgroups.", pinned.count) +
           gauge("uncertain_cgroup_jobs", "Jobs with cgroups that may or may not have ended.",
                 found.count(State::uncertain)) +
           gauge("dying_cgroups", "Removed cgroups that the kernel cannot free yet.", found.dying);
}

}  // namespace highwater::cgroups
