#include "cli/jobs/running.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "common/base/text.hpp"
#include "common/kernel/stat_flush.hpp"
#include "common/kernel/step_reader.hpp"
#include "common/model/stepd_share.hpp"
#include "common/record/gpus.hpp"
#include "common/slurm/site.hpp"
#include "common/store/state_folder.hpp"

namespace highwater::cli {
namespace {

// Steps save a checkpoint twice a minute, so an older one is from a slurmstepd that has died.
constexpr Milliseconds checkpoint_life = 2min;

// The jobs' memory cgroups. Where several slurmd share the machine, only this node's.
std::vector<JobFolder> job_cgroups(const Node& node, const CgroupMount* mount) {
    if (mount == nullptr) return {};
    auto jobs = find_job_folders(*mount, node.init);
    if (slurmd_folders(*mount, node.init).size() > 1) {
        const std::string ours = node.name();
        std::erase_if(jobs, [&](const auto& job) { return !job.node.empty() && job.node != ours; });
    }
    return jobs;
}

struct Occupancy {
    bool occupied = false;
    std::optional<uid_t> uid;
};

// stat() on /proc/PID itself takes none of the process's sleeping locks. slurmstepd and the extern
// step's placeholder are root's, so any other owner is the job's.
Occupancy occupancy_of(const std::string& job_folder) {
    Occupancy found;
    for (const std::string& folder : cgroup_tree(job_folder)) {
        const std::string pids = text_of(folder + "/cgroup.procs");
        found.occupied = found.occupied || !pids.empty();
        if (folder.ends_with("/slurm")) continue;
        for (const auto pid : split(pids, '\n')) {
            struct stat status {};
            if (stat(fmt::format("/proc/{}", pid).c_str(), &status) != 0) continue;
            if (status.st_uid != 0) return {true, status.st_uid};
            if (folder.find("/step_extern") == std::string::npos) found.uid = 0;
        }
    }
    return found;
}

void read_cgroup(RunningJob& job, const CgroupPath& path) {
    const auto cgroup = open_cgroup(path);
    const auto reading = cgroup->memory();
    if (!reading) return;

    const StepdShare stepds(read_stepds(path, Clock::now()).held);
    job.stepd = stepds.size();
    job.now = stepds.taken_from(Moment{wall_now(), reading->held});
    job.cache = reading->held.cache;
    job.oom_kills = std::max(job.oom_kills, cgroup->oom_kills());
    if (const auto limit = cgroup->details().limit; limit && limit->bytes) job.limit = limit->bytes;
}

std::vector<GpuUse> present_gpus(const Record& record) {
    const bool watched = std::ranges::any_of(record.steps, [](const StepRecord& step) {
        return step.partial && wall_now() - step.updated < checkpoint_life;
    });
    std::vector<GpuUse> gpus = record.gpus;
    for (GpuUse& gpu : gpus) {
        gpu.peak = known_peak(gpu);
        if (!watched || gpu.stale) gpu.latest.reset();
    }
    return gpus;
}

RunningJob from_record(Record record) {
    RunningJob job;
    job.id = std::to_string(record.job.id);
    job.uid = record.job.uid;
    job.limit = record.usage.limit ? record.usage.limit : record.job.requested;
    job.oom_kills = record.usage.oom_kills;
    job.gpus = present_gpus(record);
    const auto& latest = record.usage.latest;
    if (record.cgroup && record.source != Source::pss) {
        const auto version =
            record.source == Source::cgroup_v1 ? CgroupVersion::v1 : CgroupVersion::v2;
        read_cgroup(job, {version, *record.cgroup, *record.cgroup});
    } else if (record.partial() && latest && wall_now() - latest->time < checkpoint_life) {
        job.now = latest;
    }
    job.record = std::move(record);
    return job;
}

}  // namespace

std::optional<Bytes> RunningJob::need() const {
    return now ? std::optional(now->held.need()) : std::nullopt;
}

std::optional<Bytes> RunningJob::peak() const {
    if (!record || !record->usage.need) return std::nullopt;
    return std::max(record->usage.need->estimate, need().value_or(Bytes{}));
}

std::optional<double> RunningJob::share_of_limit() const {
    if (!now || !limit || *limit == Bytes{}) return std::nullopt;
    return ratio(now->held.need(), *limit);
}

Node Node::here(std::string dir) {
    const auto name = [known = std::string()]() mutable {
        if (known.empty()) known = node_name();
        return known;
    };
    const CgroupFinder finder;
    return {std::move(dir), finder.mounts(), name, geteuid(), finder.memberships(1)};
}

Result<std::vector<RunningJob>> running_jobs(const Node& node) {
    const auto numbers = live_jobs(node.dir);
    if (!numbers) return fail(numbers.error().message + "; check --dir, or run this as root");
    const auto may_see = [&](std::optional<uid_t> uid) {
        return node.viewer == 0 || uid == node.viewer;
    };

    StatFlush::of_node().force();
    std::vector<RunningJob> jobs;
    for (const std::uint32_t number : *numbers) {
        auto record = read_live_job(node.dir, number);
        if (record && may_see(record->job.uid)) jobs.push_back(from_record(std::move(*record)));
    }
    const CgroupMount* mount = memory_mount(node.mounts);
    for (const JobFolder& cgroup : job_cgroups(node, mount)) {
        const CgroupPath path{mount->version, cgroup.path, cgroup.path};
        const auto recorded = std::ranges::find_if(jobs, [&](const RunningJob& job) {
            return job.id == cgroup.job || (job.record && job.record->cgroup == cgroup.path);
        });
        if (recorded != jobs.end()) {
            if (!recorded->now) read_cgroup(*recorded, path);
            continue;
        }
        const Occupancy occupancy = occupancy_of(cgroup.path);
        RunningJob job;
        job.id = cgroup.job;
        job.uid = cgroup.uid ? cgroup.uid : occupancy.uid;
        if (!occupancy.occupied || !may_see(job.uid)) continue;
        read_cgroup(job, path);
        jobs.push_back(std::move(job));
    }
    std::ranges::stable_sort(jobs, std::greater{}, [](const RunningJob& job) {
        return std::pair(job.share_of_limit(), job.need());
    });
    return jobs;
}

void bring_up_to_date(Record& record) {
    StatFlush::of_node().force();
    const auto now = from_record(record).now;
    Usage& usage = record.usage;
    usage.latest = now;
    if (!now || !usage.need) return;
    if (usage.timeline.empty() || usage.timeline.back().time < now->time) {
        usage.timeline.push_back(*now);
    }
    const Bytes need = now->held.need();
    if (need > usage.need->estimate) usage.peak = now;
    usage.need->estimate = std::max(usage.need->estimate, need);
    usage.need->low = std::max(usage.need->low, need);
    if (usage.need->high) usage.need->high = std::max(*usage.need->high, need);
}

std::string user_name(uid_t uid) {
    std::array<char, 16384> buffer{};
    passwd entry{};
    passwd* found = nullptr;
    getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
    return found != nullptr ? found->pw_name : std::to_string(uid);
}

}  // namespace highwater::cli
