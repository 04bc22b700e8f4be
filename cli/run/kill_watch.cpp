#include "cli/run/kill_watch.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace highwater::run {

KillWatch::KillWatch(const Place& place) : ours_(place.cgroups.has_value()) {
    if (place.cgroups) {
        cgroup_ = open_cgroup(place.cgroups->job);
        step_ = open_cgroup(place.cgroups->tasks);
    } else if (place.own_cgroup) {
        cgroup_ = open_cgroup(*place.own_cgroup);
    }
    if (cgroup_) last_count_ = cgroup_->oom_kills();
    if (last_count_) count_ = 0;
}

void KillWatch::add(const TreeChanges& changes) {
    const auto largest = std::ranges::max_element(
        changes.ended, {}, [](const TreeChanges::Ended& ended) { return ended.last.resident(); });
    if (largest == changes.ended.end()) return;

    // A command that was last seen before its exec() still had our name. Its outcome has its own.
    const bool before_exec = largest->ours && largest->last.only_forked;
    look(before_exec ? nullptr : &*largest);
}

void KillWatch::note_outcome(const Outcome& outcome) {
    look(nullptr);
    const int status = outcome.status;
    const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    ours_ = ours_ || killed || (WIFEXITED(status) && WEXITSTATUS(status) == 128 + SIGKILL);

    // A command can start and be killed between two samples.
    const bool unnamed = count_ > victims_.size() && victims_.size() < most_victims;
    if (killed && unnamed && std::ranges::count(victims_, outcome.pid, &OomVictim::pid) == 0) {
        victims_.push_back({outcome.pid, outcome.name.data(), wall_now(), scope()});
    }
}

// On v1 the count falls again when Slurm removes the victim's cgroup.
void KillWatch::look(const TreeChanges::Ended* suspect) {
    const auto count = last_count_ ? cgroup_->oom_kills() : std::nullopt;
    if (!count) return;
    const std::uint64_t more = rise(*std::exchange(last_count_, count), *count);
    count_ = count_.value_or(0) + more;
    if (more > 0 && suspect != nullptr && victims_.size() < most_victims) {
        victims_.push_back({suspect->pid, suspect->last.name, wall_now(), scope()});
    }
}

OomScope KillWatch::scope() const {
    const CgroupDetails job = cgroup_->details();
    const CgroupDetails step = step_ ? step_->details() : CgroupDetails{};
    const auto limit_of = [](const CgroupDetails& details) {
        return details.limit.value_or(Limit::unlimited()).bytes.value_or(Bytes::max());
    };
    if (step.limit_hits > 0U && limit_of(step) < limit_of(job)) return OomScope::step;

    // Some kernels leave v1's counts of hits at 0, so a peak near the limit tells as much.
    const auto peak = cgroup_->memory().value_or(MemoryReading{}).peak;
    const auto reached = [&](const CgroupDetails& details) {
        return peak > scaled(limit_of(details), 0.95);
    };
    if (job.limit_hits > 0U || step.limit_hits > 0U || reached(job)) return OomScope::job;
    return reached(step) ? OomScope::step : OomScope::node;
}

void KillWatch::describe(Usage& usage) const {
    usage.oom_kills = ours_ || !count_ ? count_ : 0;
    if (!any()) return;
    usage.oom_victims = victims_;
    if (!step_) usage.limit = cgroup_->details().limit.value_or(Limit::unlimited()).bytes;
}

}  // namespace highwater::run
