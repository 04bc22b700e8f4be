#include "cli/node/cgroup_audit.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <map>
#include <span>
#include <thread>

#include "common/base/file.hpp"
#include "common/render/format.hpp"

namespace highwater::cgroups {
namespace {

std::vector<cli::Process> describe(const std::vector<pid_t>& pids, const Node& node) {
    std::vector<cli::Process> survivors;
    for (const pid_t pid : pids) {
        if (auto process = node.processes.find(pid)) survivors.push_back(std::move(*process));
    }
    return survivors;
}

// Holding Slurm's own locks keeps a requeued job from moving into a folder as we remove it.
// A slurmstepd never holds two, so taking them all cannot deadlock.
Result<std::vector<Descriptor>> lock_out_slurm(std::span<Leftover* const> batch) {
    std::set<std::string> folders;
    for (const Leftover* leftover : batch) {
        for (const JobFolder& place : leftover->cgroups.places)
            folders.insert(place.subtree.lock());
    }
    const auto deadline = Clock::now() + 2s;
    std::vector<Descriptor> locks;
    for (const std::string& folder : folders) {
        auto lock = open_file(folder, O_RDONLY | O_DIRECTORY);
        if (!lock) return fail(lock.error());
        while (flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
            if (Clock::now() > deadline) return fail("another process keeps " + folder + " locked");
            std::this_thread::sleep_for(5ms);
        }
        locks.push_back(std::move(*lock));
    }
    return locks;
}

Result<> may_go(const Contents& contents, Milliseconds grace) {
    if (contents.unreadable) return fail(*contents.unreadable);
    if (!contents.pids.empty()) return fail("it holds processes");
    if (contents.age < grace) return fail("it is younger than " + duration_text(grace));
    return {};
}

Result<> remove(const JobCgroups& job, const Stepds& stepds, Milliseconds grace) {
    const Contents now = job.contents();
    if (stepds.serve(job, now)) return fail("the job has started here again");
    if (auto allowed = may_go(now, grace); !allowed) return allowed;
    for (const std::string& folder : now.folders) {
        if (rmdir(folder.c_str()) != 0 && errno != ENOENT) return fail_call("remove", folder);
    }
    // As Slurm does, try the user's folder too, which stays if it has other jobs.
    for (const JobFolder& place : job.places) {
        const std::string parent = place.folder.substr(0, place.folder.rfind('/'));
        if (parent != place.subtree.folder) rmdir(parent.c_str());
    }
    return {};
}

void remove_batch(std::span<Leftover* const> batch, const Node& node, Milliseconds grace) {
    const auto locks = lock_out_slurm(batch);
    const auto stepds = locks.and_then([&](const auto&) { return find_stepds(node.processes); });
    for (Leftover* leftover : batch) {
        const auto removed = stepds.and_then(
            [&](const Stepds& now) { return remove(leftover->cgroups, now, grace); });
        if (removed) {
            leftover->state = State::removed;
        } else {
            leftover->kept_because = removed.error().message;
        }
    }
}

}  // namespace

std::size_t Audit::count(State state) const {
    return static_cast<std::size_t>(std::ranges::count(leftovers, state, &Leftover::state));
}

// The order matters. A job that had a cgroup before the witnesses were asked, was known to
// neither, and has it still, cannot have been merely starting or ending.
Audit audit(const Node& node, const JobNames& only) {
    auto jobs = find_jobs(node.hierarchies, node.processes);
    std::erase_if(jobs,
                  [&](const JobCgroups& job) { return !only.empty() && !only.contains(job.job); });
    const auto stepds = jobs.empty() ? Stepds{} : find_stepds(node.processes);
    std::map<std::pair<std::string, bool>, Result<JobNames>> answers;

    Audit found;
    for (JobCgroups& job : jobs) {
        if (stepds && (stepds->jobs.contains(job.job) || stepds->serve(job, job.contents()))) {
            ++found.live_jobs;
            continue;
        }
        const std::pair question(job.node, job.has_sluid());
        if (!answers.contains(question))
            answers.emplace(question, node.controller(job.node, job.has_sluid()));
        const Result<JobNames>& listed = answers.at(question);
        if (listed && listed->contains(job.job)) {
            ++found.live_jobs;
            continue;
        }

        Leftover leftover;
        leftover.contents = job.contents();
        if (leftover.contents.folders.empty()) continue;
        leftover.controllers = job.controllers();
        leftover.survivors = describe(leftover.contents.pids, node);
        leftover.cgroups = std::move(job);
        if (!stepds || !listed) {
            leftover.state = State::uncertain;
            leftover.kept_because = (stepds ? listed.error() : stepds.error()).message;
        }
        found.leftovers.push_back(std::move(leftover));
    }
    found.dying = count_dying(node.hierarchies, node.processes);
    return found;
}

Audit audit_ended_job(Node node, const JobNames& names, Milliseconds patience) {
    node.controller = [](const std::string&, bool) { return JobNames{}; };
    for (const auto deadline = Clock::now() + patience;; std::this_thread::sleep_for(250ms)) {
        Audit found = audit(node, names);
        if (found.live_jobs == 0 || Clock::now() >= deadline) return found;
    }
}

void clean(Audit& found, const Node& node, Milliseconds grace) {
    std::vector<Leftover*> due;
    for (Leftover& leftover : found.leftovers) {
        if (leftover.state != State::stale) continue;
        if (const auto allowed = may_go(leftover.contents, grace); allowed) {
            due.push_back(&leftover);
        } else {
            leftover.kept_because = allowed.error().message;
        }
    }
    // Jobs cannot start while we hold the locks, so they get a turn between batches.
    constexpr std::size_t batch_size = 32;
    for (std::span<Leftover* const> rest(due); !rest.empty();) {
        const auto batch = rest.first(std::min(batch_size, rest.size()));
        remove_batch(batch, node, grace);
        rest = rest.subspan(batch.size());
        if (!rest.empty()) std::this_thread::sleep_for(10ms);
    }
}

}  // namespace highwater::cgroups
