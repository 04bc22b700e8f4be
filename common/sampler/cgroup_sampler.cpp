#include "common/sampler/cgroup_sampler.hpp"

#include <algorithm>

namespace highwater {
namespace {

// A trace stays in slurmstepd's memory until the step ends. This many take some 20 MiB at most.
constexpr std::size_t longest_trace = 10'000;

}  // namespace

CgroupSampler::CgroupSampler(StepReader reader, const StepSetup& setup,
                             const std::vector<StepTask>& tasks)
    : tasks_(tasks),
      reader_(std::move(reader)),
      probe_(setup),
      trace_{reader_.start(), {}},
      tracing_(!setup.settings.trace.empty()),
      model_(trace_.start) {
    check_on_probe(true);
    heard_all_exits_ = true;  // no task has been released yet
}

void CgroupSampler::observe(Observation observation) {
    model_.add(observation);
    if (tracing_ && trace_.observations.size() < longest_trace) {
        trace_.observations.push_back(std::move(observation));
    }
}

// Takes up the probe once it has loaded, and leaves it once it has gone. Returns whether it is
// there.
bool CgroupSampler::check_on_probe(bool from_the_start) {
    if (const auto probe = probe_.newly_loaded()) {
        const auto used = reader_.use_probe(probe, from_the_start);
        if (!used) probe_.give_up(used.error().message);
    }
    if (reader_.job.overwhelms_probe()) {
        probe_.give_up("this job has too many cgroups for the probe to read");
    }
    if (probe_.is_attached()) return true;

    reader_.leave_probe();
    if (!std::exchange(asked_for_exits_, true)) listen_for_exits();
    return false;
}

void CgroupSampler::listen_for_exits() {
    std::vector<pid_t> pids;
    pids.reserve(tasks_.size());
    for (const StepTask& task : tasks_) pids.push_back(task.roots.front());
    if (auto listener = ExitListener::open(pids)) exits_.emplace(std::move(*listener));
    heard_all_exits_ = false;
}

void CgroupSampler::read_task(std::size_t index, CgroupSample& sample) {
    CgroupReader* task = reader_.task(index);
    if (auto reading = task != nullptr ? task->read() : std::nullopt) {
        sample.tasks.push_back({static_cast<std::uint32_t>(index), std::move(*reading)});
    }
}

// Missing unless these are all that there were since the last sample.
std::optional<std::vector<ExitRecord>> CgroupSampler::take_exits() {
    if (!exits_) return std::nullopt;
    auto exits = exits_->take();
    const bool lost = exits_->lost_any();
    if (!std::exchange(heard_all_exits_, true) || lost) return std::nullopt;
    return exits;
}

void CgroupSampler::take_sample(std::optional<std::size_t> ending_task, bool every_task) {
    const bool probed = check_on_probe(false);
    CgroupSample sample;
    sample.time = Clock::now();
    sample.wall = wall_now();
    if (sample.time - trace_.start.time < 5s && !tasks_.back().ended) {
        if (const auto moved = reader_.follow_last_task()) observe(TaskMoved{*moved});
    }

    // The node's count takes a look at every CPU, so beside the probe it is read only if needed.
    if (!probed) sample.node_huge_faults.before = reader_.read_node_huge_faults();
    sample.step = reader_.step.read();
    const bool changed = model_.step_has_changed(sample);

    // A hundred steps can watch one job, so its memory.stat is read only if it will have changed.
    if (changed || reader_.job.has_changed(model_.latest_job())) sample.job = reader_.job.read();

    if (ending_task) read_task(*ending_task, sample);
    sample.every_task = every_task || model_.tasks_are_due(sample);
    for (std::size_t index = 0; sample.every_task && index < tasks_.size(); ++index) {
        if (!tasks_[index].ended) read_task(index, sample);
    }

    NodeHugeFaults& huge_faults = sample.node_huge_faults;
    huge_faults.after = huge_faults.before;
    if (probed ? model_.needs_fault_counts(sample)
               : changed || sample.job || !sample.tasks.empty()) {
        huge_faults.after = reader_.read_node_huge_faults();
        if (probed) huge_faults.before = huge_faults.after;
    }

    sample.exits = take_exits();
    const Clock::time_point now = sample.time;
    observe(std::move(sample));
    if (model_.stepds_are_due(now)) read_stepds();
    if (model_.probe_was_wrong() && probed) {
        probe_.report_disagreement();
        reader_.drop_probe();
    }
}

void CgroupSampler::read_stepds() {
    observe(highwater::read_stepds(reader_.job.path(), Clock::now()));
}

void CgroupSampler::add_scan(const ScanReply& reply, bool with_pss) {
    ProcessSample sample{wall_now(), {}, reply.largest_now.found(), {}};
    for (const TargetScan& target : reply.targets) {
        sample.tasks.push_back(
            {target.task, target.marks, with_pss ? target.totals.pss_anonymous : std::nullopt});
    }
    if (exits_) sample.exits = exits_->take();
    observe(std::move(sample));
}

void CgroupSampler::observe_ending(std::optional<std::uint32_t> task, const CgroupReader& cgroup) {
    if (!exits_) return;
    auto left = processes_in(cgroup.path().memory);
    std::erase(left, getpid());  // on v1, slurmstepd is in the step's cgroup
    observe(Ended{task, !left.empty()});
}

void CgroupSampler::finish_task(std::size_t index) {
    if (CgroupReader* cgroup = cgroup_of(index)) cgroup->read_cpu();
    take_sample(index, false);
    if (const CgroupReader* own = reader_.task(index)) {
        observe_ending(static_cast<std::uint32_t>(index), *own);
    }
    if (std::ranges::all_of(tasks_, &StepTask::ended)) observe_ending(std::nullopt, reader_.step);
}

void CgroupSampler::finish() {
    if (!std::ranges::all_of(tasks_, &StepTask::ended)) {
        sample_every_task();
        observe_ending(std::nullopt, reader_.step);
    }
    if (model_.probe_was_right()) probe_.report_agreement();
}

const CgroupReader* CgroupSampler::cgroup_of(std::size_t task) const {
    return tasks_.size() == 1 ? &reader_.step : reader_.task(task);
}

CgroupReader* CgroupSampler::cgroup_of(std::size_t task) {
    return tasks_.size() == 1 ? &reader_.step : reader_.task(task);
}

}  // namespace highwater
