#include "common/sampler/step_sampler.hpp"

#include <algorithm>

#include "common/base/cpu_clock.hpp"
#include "common/base/file.hpp"
#include "common/kernel/proc.hpp"
#include "common/record/footprint.hpp"
#include "common/sampler/cgroup_sampler.hpp"

namespace highwater {
namespace {

std::vector<StepTask> step_tasks(const std::vector<TaskIdentity>& identities) {
    std::vector<StepTask> tasks;
    tasks.reserve(identities.size());
    for (const TaskIdentity& task : identities) tasks.push_back({task.id, {task.pid}});
    return tasks;
}

}  // namespace

StepSampler::StepSampler(StepSetup setup, const std::shared_ptr<const HelperProgram>& helper,
                         const std::vector<TaskIdentity>& tasks)
    : setup_(std::move(setup)),
      tasks_(step_tasks(tasks)),
      processes_(tasks.size()),
      memory_(open_source()),
      helper_(std::in_place, helper, setup_.log),
      samples_(setup_.settings.min_interval, setup_.settings.interval, Clock::now()),
      scans_(scan_policy_, setup_.settings.pss, Clock::now()),
      checkpoints_(tasks.size(), Clock::now()),
      warning_(setup_) {
    if (setup_.warning) memory_->read_details(false);  // for the limit
    watch_gpus(*helper);
}

void StepSampler::watch_gpus(const HelperProgram& helper) {
    if (!setup_.settings.gpus || !setup_.recording || setup_.recording->gpus.empty()) return;
    GpuWatch watch;
    watch.given = setup_.recording->gpus;
    watch.job_id = setup_.recording->job.id;
    watch.ancestor = getpid();
    gpus_.emplace(std::move(watch), tasks_.front().roots.front(), launcher_of(helper, "gpus"));
}

std::unique_ptr<MemorySource> StepSampler::open_source() {
    const std::string step = setup_.recording ? setup_.recording->step : "extern";
    auto reader = StepReader::find(first_processes(tasks_), step, setup_.proc);
    if (!reader) return open_pss_source(tasks_, processes_);
    scan_policy_ = ScanPolicy::beside_cgroups();
    return std::make_unique<CgroupSampler>(std::move(*reader), setup_, tasks_, processes_.step());
}

Wakeup StepSampler::run_due_work() {
    if (!helper_) return {};
    if (const auto until = kill_guard_.pause_until(memory_->has_just_run_out(), Clock::now())) {
        return {until};
    }
    take_scan_reply({});
    if (const auto now = Clock::now(); now >= samples_.due_at()) {
        const Microseconds cpu_before = thread_cpu_time();
        const MemoryStatus status = sample({});
        if (scans_.is_due(now, status.scan_hints)) request_scan(now, status.scan_hints);
        checkpoint_if_due(now, status);
        samples_.note_cost(thread_cpu_time() - cpu_before);
    }
    return {samples_.due_at(), helper_->awaited()};
}

MemoryStatus StepSampler::sample(TasksToRead tasks) {
    memory_->sample(tasks);
    if (gpus_) gpus_->update();
    const MemoryStatus status = memory_->status();

    // Only a scan sees whether lazily freed memory is used again, so such a step never rests.
    frees_lazily_ = frees_lazily_ || status.scan_hints.lazily_freed;
    samples_.note_sample(Clock::now(), status.movement, status.step_need.value_or(Need{}).estimate,
                         status.probed && !frees_lazily_ ? setup_.settings.idle_interval : 0ms);
    scans_.note_movement(status.movement);
    warning_.check(*memory_);
    return status;
}

void StepSampler::request_scan(Clock::time_point now, const ScanSchedule::Hints& hints) {
    if (helper_->busy_since()) return;
    ScanRequest request = memory_->start_scan();
    const bool pss = request.pss = scans_.wants_pss(now, hints);
    const bool sent = helper_->request(std::move(request));
    scans_.note_request(now, hints, pss && sent);
}

void StepSampler::take_scan_reply(Clock::time_point deadline) {
    if (const auto reply = helper_->reply(deadline)) {
        const bool with_pss = scans_.note_reply(*reply, Clock::now());
        memory_->add_scan(*reply, processes_.add(*reply, with_pss));
        warning_.check(*memory_);
        changed_ = true;
    }
    stale_ = stale_ || helper_->has_failed();
}

void StepSampler::checkpoint_if_due(Clock::time_point now, const MemoryStatus& status) {
    if (!setup_.recording) return;
    const Bytes need = status.job_need.value_or(Need{}).estimate;
    const Bytes on_gpu = gpus_ ? gpus_->step_use().peak.value_or(Bytes{}) : Bytes{};
    const std::size_t events =
        status.oom_victims + (status.probe_was_wrong ? 1 : 0) + on_gpu.count / mib(256).count;
    if (!checkpoints_.is_due(now, need, events) || !helper_->ready()) return;
    helper_->request(save_request(record(), setup_.settings.dir));
    checkpoints_.note_saved(now, need, events);
}

void StepSampler::refresh(Clock::time_point deadline) {
    if (!helper_) return;
    const MemoryStatus status = sample({.all = true});
    changed_ = true;

    // A helper that is still busy with an earlier scan is not waited for.
    const auto now = Clock::now();
    if (scans_.is_worth_asking(deadline - now) && !helper_->busy_since()) {
        request_scan(now, status.scan_hints);
        if (helper_->busy_since()) take_scan_reply(deadline);
    }
}

void StepSampler::adopt(pid_t pid) {
    auto& roots = tasks_.front().roots;
    std::erase_if(roots,
                  [&](pid_t root) { return !exists(setup_.proc + "/" + std::to_string(root)); });
    roots.push_back(pid);
}

void StepSampler::finish_task(std::uint32_t id) {
    const auto task = std::ranges::find(tasks_, id, &StepTask::id);
    if (task == tasks_.end() || !helper_) return;
    const auto index = static_cast<std::size_t>(task - tasks_.begin());
    task->ended = true;
    processes_.finish_task(index);
    sample({.ended = index});
    changed_ = true;
    if (!std::ranges::all_of(tasks_, &StepTask::ended)) return;
    kill_guard_.note_last_task_ended();
    if (gpus_) gpus_->finish();
}

void StepSampler::finish() {
    if (!helper_) return;
    kill_guard_.note_last_task_ended();
    take_scan_reply({});
    memory_->read_details(true);
    helper_.reset();
    if (!gpus_) return;
    gpus_->finish();
    if (gpus_->is_stale()) {
        setup_.log("the GPU driver stopped answering, so this step's GPU figures are stale");
    }
}

Snapshot StepSampler::snapshot() const {
    Snapshot snapshot;
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
        snapshot.tasks.emplace_back(processes_.task(index)).id = tasks_[index].id;
    }
    snapshot.needs_read_at = scans_.pss_confirmed_at();
    snapshot.gpus_are_ours = setup_.recording && setup_.settings.gpus;
    if (gpus_) snapshot.gpus = gpus_->step_use();
    memory_->describe(snapshot);
    return snapshot;
}

std::shared_ptr<const Snapshot> StepSampler::new_snapshot() {
    const MemoryStatus status = memory_->status();
    if (!std::exchange(changed_, false) && status.version == published_version_) return nullptr;
    published_version_ = status.version;

    auto fresh = std::make_shared<Snapshot>(snapshot());
    std::ranges::sort(fresh->tasks, {}, &TaskFigures::id);
    if (fresh->from_cgroups) fresh->job_need = status.job_need;
    fresh->oom_victims = status.oom_victims;
    return fresh;
}

Record StepSampler::record() {
    if (helper_) memory_->read_details(false);

    const Recording recording = setup_.recording.value_or(Recording{});
    StepRecord step;
    step.id = recording.step;
    step.name = recording.step_name;
    step.request = recording.request;
    step.started = started_;
    step.updated = wall_now();
    step.partial = helper_.has_value();
    step.stale = stale_;
    for (const TaskFigures& task : snapshot().tasks) {
        step.tasks.push_back({task.id, task.need, task.charged_peak, task.pss_peak, task.cpu});
    }

    const ProcessPeaks& scanned = processes_.step();
    step.processes = scanned.largest;
    step.usage.pss_peak = scanned.pss;
    step.usage.huge_pages_peak = scanned.huge_pages;
    step.usage.mapped_files = scanned.mapped_files;
    step.usage.locked_files = scanned.locked_files;
    step.usage.address_space = scanned.address_space;
    step.usage.heap_follows_limit = scanned.heap_follows_limit;

    // The kernel adds each task's count to slurmstepd's own, which is small, when it is reaped.
    const auto io = parse_process_io(text_of(setup_.proc + "/self/io"));
    if (io) step.usage.read = io->read;

    Record record;
    record.job = recording.job;
    record.policy = setup_.policy;
    memory_->describe(record, step);
    if (record.usage.peak_process) record.peak_step = step.id;
    record.may_write_to_network =
        record.usage.dirty_peak >= mib(1) &&
        has_writable_network_mount(text_of(setup_.proc + "/self/mountinfo"));
    record.steps.push_back(std::move(step));
    if (gpus_) gpus_->describe(record);
    raise_need_to_limit_hit(record);
    record.footprint = measure_footprint(record);
    if (std::ranges::all_of(tasks_, &StepTask::ended)) {
        record.footprint = footprint_ = settled(footprint_, record.footprint);
    }
    return record;
}

}  // namespace highwater
