#include "cli/run/job_cgroup.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "common/base/cpu_clock.hpp"
#include "common/kernel/step_reader.hpp"

namespace highwater::run {
namespace {

std::uint64_t minor_faults(const MemoryReading& reading) {
    return rise(reading.major_faults, reading.faults);
}

std::uint64_t own_faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<std::uint64_t>(usage.ru_minflt);
}

void add_details(Usage& usage, const CgroupDetails& details) {
    usage.limit = details.limit.value_or(Limit::unlimited()).bytes;
    usage.throttle_limit = details.throttle_limit;
    usage.limit_hits = details.limit_hits;
    usage.some_stalled = details.some_stalled;
    usage.all_stalled = details.all_stalled;
}

}  // namespace

JobCgroup::JobCgroup(StepCgroups cgroups)
    : cgroups_(std::move(cgroups)),
      job_(open_cgroup(cgroups_.job)),
      flush_(CgroupFinder(), cgroups_.job.memory),
      stepd_(read_stepds(cgroups_.job, Clock::now()).held) {}

std::optional<MemoryReading> JobCgroup::read() {
    auto reading = known(flush_.read(*job_, latest_));
    if (!reading) return std::nullopt;
    latest_ = *reading;
    if (!first_) first_ = latest_;

    reading->held = stepd_.taken_from(Moment{{}, reading->held}).held;
    reading->charged = reading->charged - stepd_.size();
    if (reading->peak) reading->peak = *reading->peak - stepd_.size();
    return reading;
}

std::optional<std::uint64_t> JobCgroup::read_huge_faults() {
    return flush_.read(*job_, latest_).value_or(latest_).huge_faults;
}

// On v1, slurmstepd is in the step's cgroup, and it is none of the user's.
void JobCgroup::list_processes(ProcessTree& tree) {
    for (const pid_t pid : processes_in(cgroups_.job.memory)) {
        struct stat status {};
        if (stat(proc_path(pid, "").c_str(), &status) == 0 && status.st_uid == geteuid()) {
            tree.add_stranger(pid);
        }
    }
    stepd_ = StepdShare(read_stepds(cgroups_.job, Clock::now()).held);
}

bool JobCgroup::is_explained_by(ProcessTree& tree, const TreeChanges& changes,
                                Clock::time_point now) {
    // Starting any program takes more faults than this.
    constexpr std::uint64_t slack = 48;

    // The cgroup's count lags, so only the totals can be compared.
    explained_faults_ += changes.faults;
    const std::uint64_t faults =
        rise(minor_faults(first_.value_or(latest_)), minor_faults(latest_));
    const std::uint64_t unexplained = rise(explained_faults_ + own_faults(), faults);
    if (unexplained > slack) explained_faults_ += unexplained;

    wants_listing_ = wants_listing_ || unexplained > slack;
    if (wants_listing_ && now >= may_list_at_) {
        const Microseconds began = thread_cpu_time();
        list_processes(tree);
        wants_listing_ = false;
        may_list_at_ = now + (thread_cpu_time() - began) * 100;
    }

    // wait() tells us nothing of a process that we did not start.
    return unexplained <= slack &&
           std::ranges::all_of(changes.ended, &TreeChanges::Ended::descendant);
}

void JobCgroup::describe(Record& record) const {
    const CgroupPath& job = cgroups_.job;
    record.source = job.version == CgroupVersion::v1 ? Source::cgroup_v1 : Source::cgroup_v2;
    record.cgroup = job.memory;
    record.stepd = stepd_.size();
    record.memory_stat = known(read_file(job.memory + "/memory.stat"));

    Usage& in_step = record.steps.at(0).usage;
    for (Usage* usage : {&record.usage, &in_step}) {
        usage->charged_peak = latest_.peak;
        if (first_ && first_->refaulted && latest_.refaulted) {
            usage->refaulted = *latest_.refaulted - *first_->refaulted;
        }
    }
    add_details(record.usage, job_->details());
    add_details(in_step, open_cgroup(cgroups_.tasks)->details());
}

}  // namespace highwater::run
