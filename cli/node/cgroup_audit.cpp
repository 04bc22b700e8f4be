#include "cli/node/cgroup_audit.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <map>
#include <span>
#include <thread>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/slurm/site.hpp"
#include "common/store/state_folder.hpp"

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
        for (const JobFolder& folder : leftover->cgroups.folders) folders.insert(folder.lock);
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

Result<> check_empty(const Contents& contents) {
    if (contents.unreadable) return fail(*contents.unreadable);
    if (!contents.pids.empty()) return fail("it holds processes");
    return {};
}

Result<> check_age(const Contents& contents, Milliseconds grace) {
    if (contents.age >= grace) return {};
    return fail(fmt::format("it {} younger than {}", contents.age_is_exact ? "is" : "may be",
                            duration_text(grace)));
}

bool age_is_in_doubt(const Leftover& leftover, Milliseconds grace) {
    const Contents& contents = leftover.contents;
    return leftover.state == State::stale && check_empty(contents) && !contents.age_is_exact &&
           contents.age < grace;
}

// Called with Slurm's locks held, so what it checks stays true until the cgroups are gone.
Result<> remove(const Leftover& leftover, const Stepds& stepds) {
    const JobCgroups& job = leftover.cgroups;
    const Contents now = job.contents();
    if (stepds.serve(job, now)) return fail("the job has started here again");
    if (!std::ranges::includes(leftover.contents.inodes, now.inodes))
        return fail("it has new cgroups");
    if (auto empty = check_empty(now); !empty) return empty;
    for (const std::string& folder : now.folders) {
        if (rmdir(folder.c_str()) != 0 && errno != ENOENT) return fail_call("remove", folder);
    }
    // As Slurm does, try the user's folder too, which stays if it has other jobs.
    for (const JobFolder& folder : job.folders) {
        if (folder.uid) rmdir(folder.path.substr(0, folder.path.rfind('/')).c_str());
    }
    return {};
}

void remove_batch(std::span<Leftover* const> batch, const Node& node) {
    const auto locks = lock_out_slurm(batch);
    const auto stepds = locks.and_then([&](const auto&) { return find_stepds(node.processes); });
    for (Leftover* leftover : batch) {
        const auto removed =
            stepds.and_then([&](const Stepds& now) { return remove(*leftover, now); });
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

std::optional<WallTime> recorded_end(const JobCgroups& job) {
    static const Settings settings = read_site().settings;
    static const std::string here = node_name();
    const auto id = parse_number<std::uint32_t>(job.job);
    const std::string dir = for_node(settings, job.node.empty() ? here : job.node).dir;
    // While there is a live folder, the record is that of an earlier run.
    if (!id || exists(layout::live_job_path(dir, *id))) return std::nullopt;
    const auto end = ended_at(dir, *id);
    return end ? std::optional(std::chrono::ceil<Milliseconds>(*end)) : std::nullopt;
}

// The cgroups are listed first, then slurmstepd and slurmctld are checked, and then the cgroups
// again. A job that has them both times, and that neither knows, is not just starting or ending.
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
        if (const auto end = node.end_of(job); end && !leftover.contents.age_is_exact) {
            keep_larger(leftover.contents.age, wall_now() - *end);
        }
        leftover.cgroups = std::move(job);
        if (!stepds || !listed) {
            leftover.state = State::uncertain;
            leftover.kept_because = (stepds ? listed.error() : stepds.error()).message;
        } else if (leftover.contents.foreign) {  // its slurmstepd may be one of them
            leftover.state = State::uncertain;
            leftover.kept_because = leftover.contents.unreadable.value_or(Error{}).message;
        }
        found.leftovers.push_back(std::move(leftover));
    }
    found.dying = count_dying(node.hierarchies, node.processes);
    return found;
}

Audit audit_ended_job(Node node, const JobNames& names, Milliseconds wait) {
    node.controller = [](const std::string&, bool) { return JobNames{}; };
    for (const auto deadline = Clock::now() + wait;; std::this_thread::sleep_for(250ms)) {
        Audit found = audit(node, names);
        if (found.live_jobs == 0 || Clock::now() >= deadline) return found;
    }
}

void clean(Audit& found, const Node& node, Milliseconds grace) {
    std::vector<Leftover*> due;
    for (Leftover& leftover : found.leftovers) {
        if (leftover.state != State::stale) continue;
        const auto allowed = check_empty(leftover.contents).and_then([&] {
            return check_age(leftover.contents, grace);
        });
        if (allowed) {
            leftover.kept_because.clear();
            due.push_back(&leftover);
        } else {
            leftover.kept_because = allowed.error().message;
        }
    }
    // Jobs cannot start while we hold the locks, so they get a turn between batches.
    constexpr std::size_t batch_size = 32;
    for (std::span<Leftover* const> rest(due); !rest.empty();) {
        const auto batch = rest.first(std::min(batch_size, rest.size()));
        remove_batch(batch, node);
        rest = rest.subspan(batch.size());
        if (!rest.empty()) std::this_thread::sleep_for(10ms);
    }
}

Milliseconds time_to_watch(const Audit& found, Milliseconds grace) {
    Milliseconds longest{};
    for (const Leftover& each : found.leftovers) {
        if (age_is_in_doubt(each, grace)) keep_larger(longest, grace - each.contents.age);
    }
    return longest;
}

void watch_and_clean(Audit& found, const Node& node, Milliseconds grace) {
    const Milliseconds wait = time_to_watch(found, grace);
    JobNames watched;
    for (const Leftover& each : found.leftovers) {
        if (age_is_in_doubt(each, grace)) watched.insert(each.cgroups.job);
    }
    if (watched.empty()) return;
    std::this_thread::sleep_for(wait);

    const Audit later = audit(node, watched);
    std::vector<Leftover> updated;
    for (Leftover& each : found.leftovers) {
        if (age_is_in_doubt(each, grace)) {
            const auto now = std::ranges::find_if(later.leftovers, [&](const Leftover& other) {
                return other.cgroups.job == each.cgroups.job &&
                       other.cgroups.node == each.cgroups.node;
            });
            if (now == later.leftovers.end()) continue;  // it has gone, or is alive again
            const bool unchanged =
                std::ranges::includes(each.contents.inodes, now->contents.inodes);
            const Milliseconds age = unchanged ? each.contents.age + wait : 0ms;
            each = *now;
            each.contents.age = age;
        }
        updated.push_back(std::move(each));
    }
    found.leftovers = std::move(updated);
    clean(found, node, grace);
}

}  // namespace highwater::cgroups
