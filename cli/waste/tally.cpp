#include "cli/waste/tally.hpp"

#include <algorithm>
#include <tuple>

#include "cli/waste/calendar.hpp"

namespace highwater::waste {

Tally::Tally(std::string by, Period period, SiteHabits site) : site_(site) {
    sums_.by = std::move(by);
    sums_.period = period;
    for (WallTime week = week_start(period.from); week < period.to; week = week_start(week, 1)) {
        sums_.weeks[week] = {};
    }
}

const std::string& Tally::group_of(const SacctJob& job) const {
    if (sums_.by == "user") return job.user;
    if (sums_.by == "account") return job.account;
    return sums_.by == "partition" ? job.partition : *job.facts.name;
}

void Tally::add(const SacctJob& job, bool whole_nodes) {
    const JobRecord run = record_of(job, site_);
    const auto advice = advise(run);
    const Waste its = waste_of(run, advice, whole_nodes);
    sums_.total += its;
    std::prev(sums_.weeks.upper_bound(*job.ended))->second += its;

    const std::string& group = group_of(job);
    if (groups_.add(group, its) == nullptr) return;
    const std::string user = sums_.by == "name" ? "" : job.user;
    NamedSeries* const named = series_.add(group + '\0' + user + '\0' + *job.facts.name, its);
    if (named == nullptr) return;
    if (named->waste.jobs == 1) {
        named->group = group;
        named->job_name = *job.facts.name;
        named->user = user;
    }
    named->series.add("", run, advice);
}

Summary Tally::summary() const {
    // Asking for less frees nothing on a node that the job has to itself.
    const auto rank = [](const NamedSeries& named) {
        const Waste& waste = named.waste;
        return std::tuple(waste.wasted() - waste.whole_node_wasted, waste.wasted(), waste.oom_jobs,
                          named.job_name, named.user);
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
        if (const auto highest = named.series.advice()) {
            group.next_time = NextTime{named.job_name, named.user, highest->advice};
        }
    }
    std::ranges::sort(summary.groups, {}, [](const Group& group) {
        return std::pair(-group.waste.wasted(), std::string_view(group.name));
    });

    auto& weeks = summary.weeks;
    while (!weeks.empty() && weeks.begin()->second.jobs == 0) weeks.erase(weeks.begin());
    return summary;
}

}  // namespace highwater::waste
