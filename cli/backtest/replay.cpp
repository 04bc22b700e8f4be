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

Grant grant_for(const ReplayedJob& job, const PastRuns& past) {
    if (!job.request || !job.batch) return {job.request, Kept::not_batch};
    if (job.run.family.empty()) return {job.request, Kept::unnamed};
    const Sizing sizing = past.size(job.run.family, job.run.shape, {Per::node, *job.request});
    if (sizing.option.size < job.request) return {sizing.option.size, std::nullopt};
    if (sizing.runs >= PastRuns::fewest) return {job.request, Kept::too_little_to_save};
    return {job.request, job.run.measured ? Kept::too_few_runs : Kept::unmeasured};
}

}  // namespace

std::vector<Grant> replay(const std::vector<ReplayedJob>& jobs) {
    std::vector<Grant> grants(jobs.size());
    std::map<std::string, PastRuns> by_user;
    const auto endings = order_by(jobs, known_from);
    auto ended = endings.begin();
    for (const std::size_t index : order_by(jobs, [](auto& job) { return job.submitted; })) {
        const ReplayedJob& job = jobs[index];
        for (; ended != endings.end() && known_from(jobs[*ended]) < job.submitted; ++ended) {
            const ReplayedJob& earlier = jobs[*ended];
            if (earlier.run.need > Bytes{}) by_user[earlier.user].add(earlier.run);
        }
        grants[index] = grant_for(job, by_user[job.user]);
    }
    return grants;
}

Outcome outcome_of(const std::vector<ReplayedJob>& jobs, const std::vector<Grant>& grants) {
    Outcome outcome;
    for (std::size_t index = 0; index < jobs.size(); ++index) {
        const ReplayedJob& job = jobs[index];
        if (!job.run.completed || job.run.need == Bytes{} || !job.request) continue;
        const double node_hours =
            job.run.shape.nodes * in_seconds(job.ended - job.started) / in_seconds(1h);
        const auto gib_hours = [&](Bytes size) { return ratio(size, gib(1)) * node_hours; };
        const Bytes granted = grants[index].size.value_or(*job.request);
        const bool lowered = granted < *job.request;
        const bool killed = lowered && job.run.need > granted;

        ++outcome.jobs;
        if (lowered) ++outcome.lowered;
        if (const auto why = grants[index].kept) ++outcome.kept.at(static_cast<std::size_t>(*why));
        if (killed) ++outcome.killed;
        outcome.needed_gib_hours += gib_hours(job.run.need);
        outcome.requested_gib_hours += gib_hours(*job.request);
        outcome.granted_gib_hours += gib_hours(killed ? granted + *job.request : granted);
    }
    return outcome;
}

}  // namespace highwater::cli
