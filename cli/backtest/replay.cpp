#include "cli/backtest/replay.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace highwater::cli {
namespace {

std::vector<std::size_t> order_by(const std::vector<ReplayedJob>& jobs, auto time_of) {
    std::vector<std::size_t> order(jobs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t index) { return time_of(jobs[index]); });
    return order;
}

// Clocks that disagree must not let a job see itself.
WallTime known_from(const ReplayedJob& job) { return std::max(job.ended, job.submitted); }

}  // namespace

std::vector<std::optional<Bytes>> replay(const std::vector<ReplayedJob>& jobs) {
    std::vector<std::optional<Bytes>> grants(jobs.size());
    std::map<std::string, PastRuns> by_user;
    const auto endings = order_by(jobs, known_from);
    auto ended = endings.begin();
    for (const std::size_t index : order_by(jobs, [](auto& job) { return job.submitted; })) {
        const ReplayedJob& job = jobs[index];
        for (; ended != endings.end() && known_from(jobs[*ended]) < job.submitted; ++ended) {
            const ReplayedJob& earlier = jobs[*ended];
            if (earlier.run.need > Bytes{}) by_user[earlier.user].add(earlier.run);
        }
        grants[index] = job.request;
        if (!job.request || !job.batch) continue;
        const MemoryOption request{Per::node, *job.request};
        grants[index] = by_user[job.user].size(job.run.family, job.run.shape, request).option.size;
    }
    return grants;
}

Outcome outcome_of(const std::vector<ReplayedJob>& jobs,
                   const std::vector<std::optional<Bytes>>& grants) {
    Outcome outcome;
    for (std::size_t index = 0; index < jobs.size(); ++index) {
        const ReplayedJob& job = jobs[index];
        if (!job.run.completed || job.run.need == Bytes{} || !job.request) continue;
        const double node_hours =
            job.run.shape.nodes * in_seconds(job.ended - job.started) / in_seconds(1h);
        const auto gib_hours = [&](Bytes size) { return ratio(size, gib(1)) * node_hours; };
        const Bytes granted = grants[index].value_or(*job.request);
        const bool lowered = granted < *job.request;
        const bool killed = lowered && job.run.need > granted;

        ++outcome.jobs;
        if (lowered) ++outcome.lowered;
        if (killed) ++outcome.killed;
        outcome.needed_gib_hours += gib_hours(job.run.need);
        outcome.requested_gib_hours += gib_hours(*job.request);
        outcome.granted_gib_hours += gib_hours(killed ? granted + *job.request : granted);
    }
    return outcome;
}

}  // namespace highwater::cli
