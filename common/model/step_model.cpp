#include "common/model/step_model.hpp"

#include <algorithm>
#include <utility>

namespace highwater {
namespace {

using StepActivity = Estimator::StepActivity;

// A step that faults and changes by less than this between two samples has done nothing of note.
constexpr Bytes least_activity = mib(1);

// Starting an srun takes some 5 MiB of faults. This leaves room for a larger build of Slurm.
constexpr Bytes most_to_start_srun = mib(8);

Sample empty_cgroup_at(const StepStart& start) {
    Sample sample{start.time, start.wall, {}, start.node_huge_faults};
    sample.memory.peak = sample.memory.evicted = Bytes{};
    sample.memory.huge_faults = sample.memory.uncharges = 0;
    return sample;
}

// What the job's cgroup did before our step began is for other steps to account for.
Sample job_at(const StepStart& start) {
    Sample sample = empty_cgroup_at(start);
    if (start.job) sample.memory = *start.job;
    return sample;
}

// The job's other steps and its slurmstepds, as far as it takes to tell how much they have grown.
Sample rest_of_job(const Sample& at, const MemoryReading& job, const MemoryReading& step) {
    Sample rest{at.time, at.wall, {}, at.node_huge_faults};
    rest.memory.held.anonymous = job.held.anonymous - step.held.anonymous;
    rest.memory.faults = rise(step.faults, job.faults);
    rest.memory.major_faults = rise(step.major_faults, job.major_faults);
    if (job.huge_faults && step.huge_faults) {
        rest.memory.huge_faults = rise(*step.huge_faults, *job.huge_faults);
    }
    return rest;
}

// Roughly how much has happened to a cgroup between two readings.
Bytes change_between(const MemoryReading& before, const CgroupReading& reading) {
    const MemoryReading& now = reading.memory;
    const auto huge = rise(before.huge_faults.value_or(0), now.huge_faults.value_or(0));
    const Bytes probed =
        reading.probe && reading.probe->peaks ? reading.probe->peaks->held : Bytes{};
    return distance(before.held.need(), now.held.need()) +
           distance(before.held.cache, now.held.cache) +
           (now.peak.value_or(Bytes{}) - before.peak.value_or(Bytes{})) +
           (probed - std::max(before.held.need(), now.held.need())) +
           pages(rise(before.faults, now.faults)) + huge_pages(huge);
}

}  // namespace

Estimator::Update StepModel::Tracked::add(const CgroupSample& sample, const CgroupReading& reading,
                                          Estimator::Context context) {
    was_read = true;
    context.exits_heard = std::exchange(exits_heard, true);
    return estimator.add({sample.time, sample.wall, reading.memory, sample.node_huge_faults},
                         reading.probe, context);
}

std::optional<CgroupFigures> StepModel::Tracked::figures(const ProcessEvidence& processes) const {
    if (!was_read) return std::nullopt;
    const Peak peak = estimator.peak(processes);
    return CgroupFigures{peak.need, peak.moment, estimator.now(), estimator.latest().memory,
                         estimator.measured_by()};
}

void StepModel::History::add(const CgroupReading& reading) {
    const MemoryReading& memory = reading.memory;
    keep_larger(maxima.dirty_peak, {memory.dirty});
    keep_larger(maxima.mapped_files, {memory.mapped - memory.held.shared});
    keep_larger(maxima.shared_peak, memory.held.shared);
    if (!reading.probe) return;
    keep_larger(maxima.uncharged_shared, {reading.probe->uncharged_shared});
    keep_larger(maxima.reread_files, {reading.probe->reread_files});
    keep_larger(maxima.heap_follows_limit, reading.probe->heap_follows_limit);
    if (reading.probe->address_space > Bytes{}) {
        keep_larger(maxima.address_space, {reading.probe->address_space});
    }
    keep_larger(maxima.mapped_files, {reading.probe->mapped_files});
    keep_larger(maxima.locked_files, {reading.probe->locked_files});
    if (reading.probe->largest) peak_process.add_probed(*reading.probe->largest);
}

CgroupHistory StepModel::History::with(const std::optional<CgroupFigures>& figures,
                                       const ProcessEvidence& processes) const {
    if (!figures) return {};
    Timeline with_peak = timeline;
    with_peak.add(figures->peak);

    CgroupHistory history = maxima;
    history.timeline = with_peak.points();
    history.peak_process = peak_process.find(processes.largest);
    if (processes.address_space > Bytes{})
        keep_larger(history.address_space, {processes.address_space});

    // A probe that watched only part of the time cannot say that no file was read again.
    if (figures->measured_by != MeasuredBy::probe && history.reread_files == Bytes{}) {
        history.reread_files.reset();
    }
    return history;
}

StepModel::StepModel(const StepStart& start)
    : node_(start.node),
      empty_cgroup_(empty_cgroup_at(start)),
      job_{{job_at(start), node_}, start.job.has_value()},
      step_{{empty_cgroup_, node_}},
      first_rest_(rest_of_job(empty_cgroup_, job_at(start).memory, empty_cgroup_.memory)),
      latest_rest_(first_rest_),
      marks_(start.tasks),
      tasks_read_at_(start.time) {
    step_history_.timeline.add({start.wall, {}});
    for (const TaskStart& task : start.tasks) {
        tasks_.emplace_back();
        if (task.has_cgroup) tasks_.back() = Tracked{{empty_cgroup_, node_}};
    }
}

void StepModel::add(const Observation& observation) {
    std::visit([this](const auto& observed) { this->take(observed); }, observation);
}

void StepModel::for_each_cgroup(void (*visit)(Tracked&)) {
    visit(job_);
    visit(step_);
    for (auto& task : tasks_) {
        if (task) visit(*task);
    }
}

void StepModel::take(const CgroupSample& sample) {
    if (step_has_changed(sample) || sample.job || !sample.tasks.empty()) ++version_;
    if (!sample.exits || !marks_.add(*sample.exits)) {
        for_each_cgroup([](Tracked& cgroup) { cgroup.exits_heard = false; });
    }

    change_since_tasks_read_ = sample.every_task ? Bytes{} : change_unseen_by_tasks(sample);
    if (sample.every_task) tasks_read_at_ = sample.time;
    for (const TaskReading& task : sample.tasks) {
        if (auto& tracked = tasks_.at(task.task)) tracked->add(sample, task.cgroup, {});
    }

    const StepActivity activity = step_activity(sample);
    Estimator::Update update;
    if (sample.step) {
        update = step_.add(sample, *sample.step, {});
        step_history_.add(*sample.step);
    }
    movement_ = update.moved;
    if (update.measured_top) step_history_.timeline.add(*update.measured_top);
    step_history_.timeline.add({sample.wall, step_.estimator.now().held});

    take_job(sample, activity);

    if (step_.estimator.probe_disagrees()) {
        probe_was_wrong_ = true;
        for_each_cgroup([](Tracked& cgroup) { cgroup.estimator.ignore_probe(); });
    }
}

void StepModel::take_job(const CgroupSample& sample, StepActivity in_step) {
    if (sample.job) {
        const Sample rest =
            rest_of_job(step_.estimator.latest(), sample.job->memory, latest_step());
        if (in_step != StepActivity::idle) {
            keep_larger(most_in_rest_, Gap(latest_rest_, rest, node_).all_growth());
        }
        latest_rest_ = rest;
        const auto update = job_.add(sample, *sample.job,
                                     {.step_activity = in_step,
                                      .step_is_scanned = !step_.estimator.awaits_scan(),
                                      .reuse_in_step = step_.estimator.reuse_at_last_scan()});
        job_history_.add(*sample.job);
        if (update.measured_top) job_history_.timeline.add(stepd_.taken_from(*update.measured_top));
    }
    if (job_.was_read) {
        job_history_.timeline.add(stepd_.taken_from({sample.wall, job_.estimator.now().held}));
    }
}

// We have only our own step's marks, so the rest of the job counts with all that its faults allow.
// The job is read after the step, and what the step took in between seems to be the rest's. That
// cancels out over the step's whole life, which therefore gives a second bound.
ProcessEvidence StepModel::job_processes() const {
    ProcessEvidence processes = marks_.of_step();
    processes.resident +=
        std::min(most_in_rest_, Gap(first_rest_, latest_rest_, node_).all_growth());
    return processes;
}

void StepModel::take(const StepdSample& sample) {
    if (sample.held.need() > Bytes{}) stepd_ = StepdShare(sample.held);
    job_peak_at_stepd_sample_ = job_.estimator.peak(job_processes()).need.estimate;
    stepd_count_ = sample.count;
    stepds_due_at_ = sample.time + 200ms * sample.count;
    ++version_;
}

void StepModel::take(const ProcessSample& sample) {
    marks_.add(sample);
    if (sample.largest) {
        step_history_.peak_process.add_scanned({*sample.largest, latest_step().held.need()});
        job_history_.peak_process.add_scanned({*sample.largest, latest_job().held.need()});
    }

    std::optional<Bytes> in_step = sample.tasks.empty() ? std::nullopt : std::optional(Bytes{});
    std::optional<Bytes> lazily_freed = Bytes{};
    for (const TaskProcesses& task : sample.tasks) {
        in_step = sum_if_known(in_step, task.anonymous);
        lazily_freed = sum_if_known(lazily_freed, task.lazily_freed);
        if (task.anonymous && task.task < tasks_.size() && tasks_[task.task]) {
            tasks_[task.task]->estimator.note_scan({*task.anonymous, task.lazily_freed});
        }
    }
    if (in_step) {
        step_.estimator.note_scan({*in_step, lazily_freed});

        // The job's other steps are taken to be as the last sample saw them.
        const MemoryReading& job = latest_job();
        const MemoryReading& step = latest_step();
        job_.estimator.note_scan(
            {*in_step + (job.held.anonymous - step.held.anonymous),
             sum_if_known(lazily_freed, std::optional(job.lazily_freed - step.lazily_freed))});
    }
    ++version_;
}

void StepModel::take(const Ended& ending) {
    marks_.update(step_.estimator.latest().wall);
    ++version_;
    if (!ending.left_processes) return;
    if (!ending.task) {
        step_.estimator.ignore_marks();
        job_.estimator.ignore_marks();
    } else if (auto& task = tasks_.at(*ending.task)) {
        task->estimator.ignore_marks();
    }
}

void StepModel::take(const TaskMoved& moved) {
    tasks_.at(moved.task) = Tracked{{empty_cgroup_, node_}};
}

bool StepModel::step_has_changed(const CgroupSample& so_far) const {
    const auto& step = so_far.step;
    return step && (step->memory != latest_step() || (step->probe && step->probe->peaks));
}

// From the latest sample to this one.
StepActivity StepModel::step_activity(const CgroupSample& sample) const {
    const auto movement = [&](const Tracked& cgroup, const MemoryReading& now) {
        const Sample end{sample.time, sample.wall, now, sample.node_huge_faults};
        return Gap(cgroup.estimator.latest(), end, node_).movement();
    };
    const MemoryReading& step = sample.step ? sample.step->memory : latest_step();
    Bytes moved = movement(step_, step);
    if (sample.step_again) keep_larger(moved, movement(step_, *sample.step_again));
    if (moved + distance(latest_step().held.need(), step.held.need()) < least_activity) {
        return StepActivity::idle;
    }

    // A step that may only have started an srun is a bystander if it had well under an even share
    // of the job's faults, for some other step had more. That step may have begun since the steps
    // were counted. On v1 they never are.
    const std::uint64_t steps = std::max(stepd_count_, 2U);
    const bool outdone = moved < most_to_start_srun && stepd_count_ > 0 && sample.job &&
                         movement(job_, sample.job->memory) > moved * 2 * steps;
    return moved < least_activity || outdone ? StepActivity::bystander : StepActivity::took_memory;
}

bool StepModel::leaves_faults_to_other_steps(const CgroupSample& so_far) const {
    return so_far.job && step_activity(so_far) != StepActivity::took_memory;
}

// What an ending task has given back is no reason to read the others.
Bytes StepModel::change_unseen_by_tasks(const CgroupSample& sample) const {
    Bytes change = change_since_tasks_read_;
    if (sample.step) change += change_between(latest_step(), *sample.step);
    for (const TaskReading& task : sample.tasks) {
        const auto& tracked = tasks_.at(task.task);
        if (tracked)
            change = change - change_between(tracked->estimator.latest().memory, task.cgroup);
    }
    return change;
}

// The kernel keeps each task's peak meanwhile, so many tasks can be read seldom.
bool StepModel::tasks_are_due(const CgroupSample& so_far) const {
    if (tasks_.size() == 1) return true;
    return change_unseen_by_tasks(so_far) > kib(512) + kib(32) * tasks_.size() &&
           so_far.time - tasks_read_at_ >= 8ms * tasks_.size();
}

// With a hundred steps this is a hundred readings in each of them, so it is done only when the
// job's peak has risen, and the more seldom the more steps there are.
bool StepModel::stepds_are_due(Clock::time_point now) const {
    const Bytes peak = job_.estimator.peak(job_processes()).need.estimate;
    return now >= stepds_due_at_ &&
           peak > job_peak_at_stepd_sample_ + std::max(kib(512), peak / 100);
}

ScanSchedule::Hints StepModel::scan_hints() const {
    const MemoryReading& step = latest_step();
    return {step.held.need(), step.lazily_freed > node_.margin(), marks_.exits_pile_up()};
}

bool StepModel::needs_fault_counts(const CgroupSample& so_far) const {
    const auto lists_mislead = [](const MemoryReading& step) {
        return step.lazily_freed + step.unmapped_huge > Bytes{};
    };
    return lists_mislead(latest_step()) || (so_far.step && lists_mislead(so_far.step->memory));
}

std::optional<CgroupFigures> StepModel::task(std::size_t index) const {
    if (tasks_.size() == 1) return step();
    const auto& task = tasks_.at(index);
    return task ? task->figures(marks_.of_task(index)) : std::nullopt;
}

std::optional<CgroupFigures> StepModel::step() const { return step_.figures(marks_.of_step()); }

std::optional<CgroupFigures> StepModel::job() const {
    auto job = job_.figures(job_processes());
    if (!job) return std::nullopt;
    job->need = stepd_.taken_from(job->need);
    job->peak = stepd_.taken_from(job->peak);
    job->latest = stepd_.taken_from(job->latest);

    // The job holds at least what any one of its steps does.
    if (const auto own = step()) {
        if (own->need.estimate > job->need.estimate) job->peak = own->peak;
        keep_larger(job->need.estimate, own->need.estimate);
        keep_larger(job->need.low, own->need.low);
        keep_larger(job->need.high, own->need.high);
        if (!job_.estimator.missed_by_probe()) job->measured_by = own->measured_by;
    }
    return job;
}

CgroupHistory StepModel::step_history() const {
    return step_history_.with(step(), marks_.of_step());
}
CgroupHistory StepModel::job_history() const { return job_history_.with(job(), marks_.of_step()); }

}  // namespace highwater
