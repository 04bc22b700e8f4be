#include "cli/advise/runs.hpp"

#include <algorithm>

#include "common/advice/sizing.hpp"

namespace highwater::cli {

void ChosenRuns::add(const Run& run, const std::string& name) {
    const auto advice = advise(run, policy);
    if (!all.add(run, advice)) return;
    if (!takes_request(run, policy)) without_request = true;
    if (list) {
        list->push_back({run.label(), run.job.name.value_or(""), run.allocation.state,
                         run.allocation.started, run.job.option(),
                         run.need ? std::optional(run.need->estimate) : std::nullopt, advice});
    }
    if (!by_name) return;
    const GroupKey key(name, by_owner ? std::optional(run.job.uid) : std::nullopt);
    if (groups.size() < most_groups || groups.contains(key)) {
        groups[key].add(run, advice);
    } else {
        ++ungrouped_runs;
    }
}

bool ChosenRuns::have_one_figure() const {
    if (belong_together || groups.size() <= 1) return true;
    const std::string family = name_family(groups.begin()->first.first);
    return !by_owner && !family.empty() && std::ranges::all_of(groups, [&](const auto& group) {
        return name_family(group.first.first) == family;
    });
}

}  // namespace highwater::cli
