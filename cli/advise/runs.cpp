#include "cli/advise/runs.hpp"

#include "common/slurm/job_id.hpp"

namespace highwater::cli {

void ChosenRuns::add(const JobRecord& run) {
    const JobFacts& facts = run.facts();
    const std::string id = JobId::of(facts).job_text();
    const std::string name = facts.name.value_or("");
    const auto advice = advise(run);
    const std::uint64_t runs_before = all.counts().runs;
    all.add(id, run, advice);
    if (all.counts().runs == runs_before) return;

    if (list) {
        list->push_back({id, name, run.account->state, run.account->started, facts.option(),
                         estimate_of(run.largest().usage), suggestion_of(advice)});
    }
    if (!by_name) return;
    const GroupKey key(name, pooled ? std::nullopt : std::optional(facts.uid));
    if (groups.size() < most_groups || groups.contains(key)) {
        groups[key].add(id, run, advice);
    } else {
        ++ungrouped_runs;
    }
}

}  // namespace highwater::cli
