#include "cli/jobs/accounted.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "cli/node/site.hpp"
#include "cli/shell/table.hpp"
#include "common/advice/series.hpp"
#include "common/slurm/accounting.hpp"

namespace highwater::cli {

Result<Accounted> ask_accounting(const JobId& id, Milliseconds timeout) {
    const RunQuery query{.ids = {id.job_text()}, .time_limit = timeout, .with_running_steps = id};
    Accounted found;
    const auto asked = for_each_run(query, SiteHabits::of(this_site()), [&](JobRecord&& run) {
        found.family.insert(run.facts().id);
        if (id.names(run.facts()) && !run.largest().steps.empty()) {
            found.runs.push_back(std::move(run));
        }
    });
    if (!asked) return fail(asked.error());
    if (found.family.empty()) return fail(no_such_job(id.job_text()));
    if (!found.runs.empty()) return found;
    return fail(fmt::format(
        "job {} has not run a step; {}", id.job_text(),
        found.family.size() > 1 ? "for an array use 'highwater advise'" : "ask again once it has"));
}

std::optional<Advice> advise_on_runs(const std::vector<JobRecord>& runs) {
    if (runs.size() == 1 || runs.back().running) return advise(runs.back());
    Series series;
    for (const JobRecord& run : runs) series.add("", run, advise(run));
    const auto highest = series.advice();
    return highest ? std::optional(highest->advice) : std::nullopt;
}

std::string earlier_runs_text(const std::vector<JobRecord>& runs) {
    if (runs.size() < 2) return {};
    const auto killed =
        std::count_if(runs.begin(), runs.end() - 1, std::mem_fn(&JobRecord::out_of_memory));
    return fmt::format("the advice also weighs {}, of which {} ran out of memory",
                       counted(runs.size() - 1, "earlier run"), killed);
}

}  // namespace highwater::cli
