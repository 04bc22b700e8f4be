#include "cli/advise/runs.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater::cli {
namespace {

// slurmdbd compares names in any case, and stores a quote as a backtick.
std::string as_stored(std::string_view name) {
    std::string stored = lower_case(name);
    std::ranges::replace_if(
        stored, [](char letter) { return letter == '"' || letter == '\''; }, '`');
    return stored;
}

}  // namespace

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

bool matches_any(const std::vector<std::string>& patterns, std::string_view text) {
    const std::string stored = as_stored(text);
    const auto matches = [&](std::string_view pattern) {
        return pattern == stored || fnmatch(std::string(pattern).c_str(), stored.c_str(), 0) == 0;
    };
    return std::ranges::any_of(patterns, [&](const std::string& given) {
        const std::string list = as_stored(given);
        return matches(list) || std::ranges::any_of(split(list, ','), matches);
    });
}

}  // namespace highwater::cli
