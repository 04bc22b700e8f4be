#include "cli/waste/tally.hpp"

#include <algorithm>
#include <tuple>

#include "cli/shell/calendar.hpp"

namespace highwater::waste {

Tally::Tally(std::string by, Period period, Policy policy, Resource sort)
    : policy_(policy), groups_(most_groups, sort) {
    sums_.sort = sort;
    sums_.by = std::move(by);
    sums_.period = period;
    for (WallTime week = cli::week_start(period.from); week < period.to;
         week = cli::week_start(week, 1)) {
        sums_.weeks[week] = {};
    }
}

std::string Tally::group_of(const Run& run, const std::string& user) const {
    if (sums_.by == "user") return user;
    if (sums_.by == "account") return run.job.account.value_or("");
    return (sums_.by == "partition" ? run.job.partition : run.job.name).value_or("");
}

void Tally::add(const Run& run, const std::string& user, bool whole_nodes) {
    const Waste its = waste_of(run, whole_nodes);
    sums_.total += its;
    std::prev(sums_.weeks.upper_bound(*run.allocation.ended))->second += its;

    const std::string group = group_of(run, user);
    if (groups_.add(group, its) == nullptr) return;
    const std::string owner = sums_.by == "name" ? "" : user;
    NamedSeries* const named = series_.add(group + '\0' + owner + '\0' + *run.job.name, its);
    if (named == nullptr) return;
    if (named->waste.jobs == 1) {
        named->group = group;
        named->job_name = *run.job.name;
        named->user = owner;
    }
    named->series->add(run, advise(run, policy_));
}

Summary Tally::summary() const {
    // A name whose request has to stay frees nothing, however much it wastes. Nor does asking for
    // less on a node that the job has to itself.
    const auto rank = [](const NamedSeries& named) {
        const Waste& waste = named.waste;
        const double shared = waste.wasted() - waste.whole_node_wasted;
        const double freed =
            std::clamp(named.series->freed_gib_hours().value_or(0), 0.0, std::max(shared, 0.0));
        return std::tuple(freed, shared, waste.wasted(), waste.oom_jobs, named.job_name,
                          named.user);
    };
    std::map<std::string_view, const NamedSeries*> worst;
    for (const auto& [key, named] : series_.entries()) {
        const NamedSeries*& kept = worst[named.group];
        if (kept == nullptr || rank(named) > rank(*kept)) kept = &named;
    }

    Summary summary = sums_;
    summary.ungrouped = groups_.rest();
    summary.groups.reserve(groups_.entries().size());
    for (const auto& [name, entry] : groups_.entries()) {
        Group& group = summary.groups.emplace_back(entry);
        group.name = name;
        const auto found = worst.find(name);
        if (found == worst.end()) continue;
        const NamedSeries& named = *found->second;
        if (const auto highest = named.series->advice()) {
            group.next_time = NextTime{named.job_name, named.user, highest->advice};
        }
    }
    std::ranges::sort(summary.groups, {}, [&](const Group& group) {
        return std::tuple(-group.waste.wasted(sums_.sort), -group.waste.wasted(),
                          std::string_view(group.name));
    });

    auto& weeks = summary.weeks;
    while (!weeks.empty() && weeks.begin()->second.jobs == 0) weeks.erase(weeks.begin());
    return summary;
}

}  // namespace highwater::waste
