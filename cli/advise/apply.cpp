#include "cli/advise/apply.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include "cli/shell/table.hpp"
#include "common/advice/retry.hpp"
#include "common/base/identity.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"
#include "common/render/sizing_text.hpp"
#include "common/slurm/job_limits.hpp"
#include "common/slurm/past_runs.hpp"
#include "common/slurm/ranges.hpp"
#include "common/slurm/scontrol.hpp"

namespace highwater::cli {
namespace {

// Pending tasks that have the same request and comment, and so can share one update.
struct PendingTasks {
    ScontrolRecord job;
    MemoryOption asked;
    std::vector<std::string> ranges = {};
    std::size_t count = 0;
    std::optional<Result<JobLimits>> limits = std::nullopt;  // only if they are to be raised

    // Their request before an earlier --apply lowered it, as their comment keeps it.
    [[nodiscard]] std::optional<Bytes> before() const {
        return policy_in(job.line("Comment")).before;
    }
    [[nodiscard]] Bytes ceiling() const { return std::max(asked.size, before().value_or(Bytes{})); }
};

// A task that has been requeued is left out: it may have been given more on purpose.
Result<std::vector<PendingTasks>> pending_tasks(std::uint32_t array, Per form) {
    constexpr std::size_t most_tasks = 4'000'001;  // Slurm's highest MaxArraySize
    const auto jobs = scontrol_show("job", std::to_string(array));
    if (!jobs) return fail(jobs.error().message + "; --apply is for an array that is still queued");

    std::vector<PendingTasks> groups;
    for (const ScontrolRecord& job : *jobs) {
        const std::string list = job.word("ArrayTaskId");
        const auto tasks = expand_ranges("[" + list + "]", most_tasks);
        const auto asked = request_of(job, form);
        if (job.word("JobState") != "PENDING" || job.number("Restarts") > 0U || !tasks || !asked) {
            continue;
        }
        auto group = std::ranges::find_if(groups, [&](const PendingTasks& other) {
            return other.asked == asked && other.job.line("Comment") == job.line("Comment");
        });
        if (group == groups.end()) group = groups.insert(group, {job, *asked});

        // An update takes neither a stride nor the limit on running tasks.
        const bool strided = list.find(':') != std::string::npos;
        group->ranges.push_back(strided ? joined(*tasks, ",") : list.substr(0, list.find('%')));
        group->count += tasks->size();
    }
    if (!groups.empty()) return groups;
    return fail(
        fmt::format("job {} has no pending array task to resize; leave out --apply", array));
}

Result<> update_tasks(std::uint32_t array, const PendingTasks& tasks, const MemoryOption& option,
                      const std::string& comment) {
    auto words =
        request_update(tasks.job, fmt::format("{}_[{}]", array, joined(tasks.ranges, ",")), option);
    words.push_back("Comment=" + comment);
    const auto updated = scontrol(std::move(words));

    // A task that has started meanwhile keeps its request.
    if (updated || updated.error().message.find("no longer pending") != std::string::npos)
        return {};
    return fail(updated.error().message + "; check the array with squeue");
}

// After a kill that no success has made good, the advice can be above the request.
bool is_too_small(const PendingTasks& tasks, const Advice& advice) {
    return advice.reason == Reason::killed && advice.option.per == tasks.asked.per &&
           advice.option.size > tasks.ceiling();
}

Result<std::string> raise_tasks(std::uint32_t array, const PendingTasks& tasks,
                                const FinishedTasks& finished, MemoryOption option) {
    const Result<JobLimits>& limits = *tasks.limits;
    if (!limits) {
        return fail(
            fmt::format("cannot tell whether tasks with {} could start, as {}; if PrivateData "
                        "hides the limits, ask an admin to run this, or use 'scontrol update'",
                        option_text(option), limits.error().message));
    }
    const std::uint32_t units = option.per == Per::cpu ? finished.shape.cpus_per_node() : 1;
    option.size = std::min(option.size, limits->most_for_each(units, tasks.job, finished.node));
    if (option.size <= tasks.asked.size) {
        return option_text(tasks.asked) +
               " stands, as their nodes, partition or account allow no more";
    }
    return update_tasks(array, tasks, option, tasks.job.line("Comment")).map([&] {
        return fmt::format("{} in place of {}, since tasks have run out of memory",
                           option_text(option), mem_option_text(tasks.asked.size));
    });
}

// A pending job has no place but its comment in which to keep the request to go back to.
Result<std::string> lower_tasks(std::uint32_t array, const PendingTasks& tasks,
                                const FinishedTasks& finished, const Site& site) {
    std::string obstacle = lowering_obstacle(site);
    if (!site.spank_line || site.settings.retries == 0) obstacle = "this site has no retries";
    if (tasks.job.number("Requeue") == 0U) obstacle = "the array has --no-requeue";
    if (tasks.asked.per == Per::gpu) obstacle = "only --mem and --mem-per-cpu are lowered";
    if (!obstacle.empty()) return option_text(tasks.asked) + " stands, as " + obstacle;

    std::string comment = tasks.job.line("Comment");
    const MemoryOption request{tasks.asked.per, tasks.ceiling()};
    const auto minimums = read_qos_minimums();
    if (!minimums) return fail(minimums.error());
    Sizing sizing = finished.past.size(FinishedTasks::family, finished.shape, request);
    const std::uint32_t units =
        request.per == Per::cpu ? finished.shape.cpus : finished.shape.nodes;
    keep_larger(sizing.option.size, least_for_each(units, request.size, *minimums));
    if (sizing.option == tasks.asked) return sizing_text(sizing, request);

    if (tasks.before() < request.size) {
        comment += (comment.empty() ? "" : " ") + policy_word({.before = request.size});
    }
    return update_tasks(array, tasks, sizing.option, comment).map([&] {
        return sizing_text(sizing, request);
    });
}

}  // namespace

void FinishedTasks::add(const Run& run, const Policy& policy) {
    owner = run.job.uid;
    shape = {run.allocation.nodes, run.allocation.cpus};
    auto its = past_run(run, shape, policy);
    if (!its) return;
    node = run.job.node;
    form = run.job.option().value_or(MemoryOption{}).per;
    its->family = family;
    past.add(std::move(*its));
}

Result<std::vector<std::string>> resize_pending_tasks(std::uint32_t array,
                                                      const FinishedTasks& finished,
                                                      const Series& series, const Site& site) {
    auto groups = pending_tasks(array, finished.form);
    if (!groups) return fail(groups.error());

    // Root may see partitions and nodes that PrivateData hides from the array's owner.
    const auto highest = series.advice();
    for (PendingTasks& tasks : *groups) {
        if (highest && is_too_small(tasks, highest->advice))
            tasks.limits = read_limits(tasks.job, site.slurm_conf);
    }

    const passwd* const owner = getpwuid(finished.owner);
    const gid_t group = owner != nullptr ? owner->pw_gid : getgid();
    if (!become_user(identity_with_groups(finished.owner, group))) {
        return fail(fmt::format("array {} is another user's; ask its owner to run this", array));
    }

    std::vector<std::string> lines;
    for (const PendingTasks& tasks : *groups) {
        const auto text = tasks.limits ? raise_tasks(array, tasks, finished, highest->advice.option)
                                       : lower_tasks(array, tasks, finished, site);
        if (!text) return fail(text.error());
        lines.push_back(labelled("pending", counted(tasks.count, "task") + ": " + *text));
    }
    return lines;
}

}  // namespace highwater::cli
