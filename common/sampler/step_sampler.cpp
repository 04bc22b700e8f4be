#include "common/sampler/step_sampler.hpp"

#include <algorithm>

#include "common/base/cpu_clock.hpp"
#include "common/base/file.hpp"

namespace highwater {
namespace {

std::optional<MemoryWatch> watch_cgroups(const StepSetup& setup,
                                         const std::vector<TaskIdentity>& tasks) {
    CgroupFinder finder(setup.proc);
    const std::string step = setup.recording ? setup.recording->step : "extern";
    auto cgroups = finder.step_of(tasks.front().pid, step);
    if (!cgroups) cgroups = finder.step_of(getpid(), step);
    if (!cgroups) return std::nullopt;
    return MemoryWatch(std::move(finder), *cgroups, tasks, setup.proc);
}

// The job holds at least what any one of its steps does.
Need at_least(Need job, const Need& step) {
    job.low = std::max(job.low, step.low);
    job.estimate = std::max(job.estimate, step.estimate);
    job.high = std::max(job.high, step.high);
    return job;
}

}  // namespace

StepSampler::StepSampler(StepSetup setup, std::shared_ptr<const HelperProgram> helper,
                         const std::vector<TaskIdentity>& tasks)
    : setup_(std::move(setup)),
      memory_(watch_cgroups(setup_, tasks)),
      processes_(tasks.size(), setup_.settings.pss, !memory_),
      helper_(std::in_place, std::move(helper), setup_.log),
      pace_(setup_.settings.min_interval, setup_.settings.interval),
      sample_due_(sampled_at_ + setup_.settings.min_interval) {
    for (const TaskIdentity& task : tasks) tasks_.push_back({task.id, {task.pid}});
    if (memory_ && setup_.recording) kernel_log_.emplace();
    if (memory_ && setup_.warning) memory_->read_details();
}

Wakeup StepSampler::tend() {
    if (!helper_) return {};
    take_reply({});
    if (const auto now = Clock::now(); now >= sample_due_) {
        const Microseconds cpu_before = thread_cpu_time();
        sample(memory_ ? memory_->sample() : Bytes{});
        if (processes_.is_due(now)) scan(now);
        checkpoint_if_due(now);

        // A job that never holds still gets a hundredth of a core, once the savings are spent.
        cpu_budget_.spend(thread_cpu_time() - cpu_before, now);
        sample_due_ =
            std::clamp(cpu_budget_.affords_at(), sample_due_, sampled_at_ + pace_.longest());
    }
    return {sample_due_, helper_->awaited()};
}

// Follows up a sample of the cgroups, whatever brought it about.
void StepSampler::sample(Bytes moved) {
    const auto now = Clock::now();
    const Bytes need = memory_ ? memory_->step().estimator().need().estimate : Bytes{};
    sample_due_ = now + pace_.after(now - sampled_at_, moved, need);
    sampled_at_ = now;
    processes_.note_movement(moved);
    note_oom_kills();
    warn_if_near_limit();
}

void StepSampler::scan(Clock::time_point now) {
    if (helper_->busy_since()) return;
    ScanRequest request;
    bool tasks_cover_step = true;
    for (std::uint32_t index = 0; index < tasks_.size(); ++index) {
        const WatchedCgroup* cgroup = memory_ ? memory_->task(index) : nullptr;
        tasks_cover_step = tasks_cover_step && cgroup != nullptr;
        if (tasks_[index].ended) continue;
        if (cgroup != nullptr) {
            request.targets.push_back({index, cgroup->path().memory, tasks_[index].roots.front()});
            continue;
        }
        for (const pid_t root : tasks_[index].roots) request.targets.push_back({index, "", root});
    }
    if (memory_ && !tasks_cover_step) {
        const auto no_task = static_cast<std::uint32_t>(tasks_.size());
        request.targets.push_back({no_task, memory_->step().path().memory, 0});
    }
    const bool pss = request.pss = processes_.wants_pss(now, current_need());
    request.numa =
        memory_ && local_nodes_.empty() && memory_->step().details().on_numa_node.size() > 1;

    if (memory_) memory_->read_cpu();
    const bool sent = helper_->request(std::move(request));
    processes_.note_request(now, current_need(), pss && sent);
}

void StepSampler::take_reply(Clock::time_point deadline) {
    if (auto reply = helper_->reply(deadline)) {
        processes_.absorb(*reply, Clock::now());
        if (!reply->local_nodes.empty()) local_nodes_ = std::move(reply->local_nodes);
        note_remote_memory();
        warn_if_near_limit();
        changed_ = true;
    }
    stale_ = stale_ || helper_->has_failed();
}

void StepSampler::refresh(Clock::time_point deadline) {
    if (!helper_) return;
    sample(memory_ ? memory_->sample_every_task() : Bytes{});
    changed_ = true;

    // A helper that is still busy with an earlier scan is not waited for. Without cgroups, a scan
    // that comes late is still the only news of the need.
    const auto now = Clock::now();
    const bool in_time = memory_ ? processes_.scan_takes_under(deadline - now) : now < deadline;
    if (in_time && !helper_->busy_since()) {
        scan(now);
        if (helper_->busy_since()) take_reply(deadline);
    } else if (memory_) {
        memory_->read_cpu();
    }
}

void StepSampler::adopt(pid_t pid) {
    auto& roots = tasks_.front().roots;
    std::erase_if(roots,
                  [&](pid_t root) { return !exists(setup_.proc + "/" + std::to_string(root)); });
    roots.push_back(pid);
}

void StepSampler::finish_task(std::uint32_t id) {
    const auto task = std::ranges::find(tasks_, id, &Task::id);
    if (task == tasks_.end() || !helper_) return;
    const auto index = static_cast<std::size_t>(task - tasks_.begin());
    task->ended = true;
    processes_.finish_task(index);
    sample(memory_ ? memory_->finish_task(index) : Bytes{});
    changed_ = true;
}

void StepSampler::finish() {
    if (!helper_) return;
    take_reply({});
    const bool all_read = std::ranges::all_of(tasks_, &Task::ended);
    if (memory_ && !all_read) sample(memory_->sample_every_task());
    if (memory_ && setup_.recording) read_details();
    helper_.reset();
}

void StepSampler::read_details() {
    memory_->read_details();
    counted_kills_ = std::max(counted_kills_, memory_->step().cgroup().oom_kills());
    note_oom_kills();
    note_remote_memory();
}

void StepSampler::note_remote_memory() {
    if (!memory_) return;
    const auto& on_node = memory_->step().details().on_numa_node;
    if (on_node.size() == 1) remote_numa_ = Bytes{};
    if (local_nodes_.empty()) return;

    Bytes remote;
    for (unsigned node = 0; node < on_node.size(); ++node) {
        if (std::ranges::find(local_nodes_, node) == local_nodes_.end()) remote += on_node[node];
    }
    remote_numa_ = std::max(remote, remote_numa_.value_or(remote));
}

void StepSampler::note_oom_kills() {
    if (!kernel_log_) return;
    const std::string step = memory_->step_path() + "/";
    for (OomKill& kill : kernel_log_->new_kills()) {
        if (!(kill.victim_cgroup + "/").starts_with(step)) continue;

        // A limit above the job's is one that Slurm or the site has set for the whole node.
        const std::string limited = kill.limited_cgroup + "/";
        const std::string job = step.substr(0, step.rfind('/', step.size() - 2) + 1);
        OomScope scope = OomScope::node;
        if (limited.starts_with(job)) scope = OomScope::job;
        if (limited.starts_with(step)) scope = OomScope::step;

        ++logged_kills_;
        if (victims_.size() < most_victims) {
            victims_.push_back({kill.pid, std::move(kill.name), wall_now(), scope});
        }
        changed_ = true;
    }
}

// The batch step speaks for the job, whose other steps its script has started.
void StepSampler::warn_if_near_limit() {
    if (!setup_.warning || !setup_.recording) return;
    const Recording& recording = *setup_.recording;
    const bool whole_job = recording.step == "batch";

    std::optional<Bytes> limit = whole_job ? recording.job.requested : recording.step_request;
    std::optional<Bytes> need = processes_.sampled_need();
    if (memory_) {
        const auto enforced = whole_job ? memory_->job().limit() : memory_->step().usage().limit;
        if (enforced) limit = enforced;
        need = (whole_job ? job_need().value_or(Need{}) : memory_->step().estimator().need()).low;
    }
    if (!need || !limit || *need < scaled(*limit, setup_.warning->percent / 100.0)) return;
    std::exchange(setup_.warning, std::nullopt)->give({*need, *limit, step_processes()});
}

std::vector<pid_t> StepSampler::step_processes() const {
    std::vector<pid_t> pids;
    if (memory_) {
        for (const auto& folder : cgroup_tree(memory_->step().path().memory)) {
            const auto some = parse_pids(text_of(folder + "/cgroup.procs"));
            pids.insert(pids.end(), some.begin(), some.end());
        }
    } else {
        for (std::size_t index = 0; index < tasks_.size(); ++index) {
            const auto some = figures_of(index).pids;
            pids.insert(pids.end(), some.begin(), some.end());
        }
    }
    std::erase(pids, getpid());
    return pids;
}

// A checkpoint is what remains if slurmstepd is killed, and what 'highwater show' reads meanwhile.
void StepSampler::checkpoint_if_due(Clock::time_point now) {
    if (!setup_.recording) return;
    const Bytes need = job_need().value_or(Need{}).estimate;
    const bool news = !checkpointed_need_ || victims_.size() > checkpointed_victims_ ||
                      need > *checkpointed_need_ + std::max(mib(2), *checkpointed_need_ / 50);
    const Milliseconds soonest = std::min<Milliseconds>(30s, 1s + 50ms * tasks_.size());
    if (now - checkpointed_at_ < (news ? soonest : 30s) || !helper_->ready()) return;

    checkpointed_at_ = now;
    helper_->request(save_request(record(), setup_.settings.dir));
    checkpointed_need_ = need;
    checkpointed_victims_ = victims_.size();
}

std::optional<Bytes> StepSampler::current_need() const {
    if (!memory_) return std::nullopt;
    return memory_->step().latest().memory.held.need();
}

std::optional<Need> StepSampler::job_need() const {
    if (!memory_) {
        const auto sampled = processes_.sampled_need();
        return sampled ? std::optional(Need{*sampled, *sampled, std::nullopt}) : std::nullopt;
    }
    const auto job = memory_->job().need();
    return job ? std::optional(at_least(*job, memory_->step().estimator().need())) : std::nullopt;
}

TaskFigures StepSampler::figures_of(std::size_t index) const {
    TaskFigures figures;
    processes_.describe(index, figures);
    figures.id = tasks_[index].id;
    const WatchedCgroup* cgroup = memory_ ? memory_->task(index) : nullptr;
    if (cgroup == nullptr) return figures;

    if (cgroup->cpu()) figures.cpu = cgroup->cpu();
    if (cgroup->measured()) {
        const MemoryReading& latest = cgroup->latest().memory;
        figures.current_need = latest.held.need();
        figures.need = cgroup->estimator().need();
        figures.charged_peak = latest.peak;
        figures.major_faults = latest.major_faults;
    }
    return figures;
}

std::shared_ptr<const Snapshot> StepSampler::new_snapshot() {
    const std::uint64_t changes = memory_ ? memory_->changes() : 0;
    if (!std::exchange(changed_, false) && changes == published_changes_) return nullptr;
    published_changes_ = changes;

    auto snapshot = std::make_shared<Snapshot>();
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
        snapshot->tasks.push_back(figures_of(index));
    }
    std::ranges::sort(snapshot->tasks, {}, &TaskFigures::id);
    snapshot->oom_victims = victims_.size();
    snapshot->from_cgroups = memory_.has_value();
    snapshot->needs_read_at = memory_ ? memory_->tasks_read_at() : processes_.pss_confirmed_at();
    if (memory_) {
        snapshot->job_need = job_need();
        snapshot->stepd = memory_->job().stepd();
    }
    return snapshot;
}

Record StepSampler::record() {
    if (memory_ && helper_) read_details();

    StepRecord step;
    step.id = setup_.recording->step;
    step.started = started_;
    step.updated = wall_now();
    step.partial = helper_.has_value();
    step.stale = stale_;
    step.remote_numa = remote_numa_;
    if (memory_) step.usage = memory_->step_usage();
    processes_.describe(step);
    step.usage.oom_victims = victims_;
    step.usage.oom_kills = counted_kills_;
    if (logged_kills_ > counted_kills_.value_or(0)) step.usage.oom_kills = logged_kills_;
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
        const TaskFigures task = figures_of(index);
        step.tasks.push_back({task.id, task.need, task.charged_peak, task.pss_peak, task.cpu});
    }

    Record record;
    record.job = setup_.recording->job;
    record.headroom_percent = setup_.settings.headroom_percent;
    record.source = Source::pss;
    record.usage = step.usage;
    if (memory_) {
        const bool v1 = memory_->step().path().version == CgroupVersion::v1;
        record.source = v1 ? Source::cgroup_v1 : Source::cgroup_v2;
        memory_->job().describe(record);
        record.usage.need = job_need();
        record.usage.cpu = step.usage.cpu;
        record.usage.pss_peak = step.usage.pss_peak;
        record.usage.huge_pages_peak = step.usage.huge_pages_peak;
        record.usage.oom_kills = step.usage.oom_kills;
        record.usage.oom_victims = step.usage.oom_victims;
    }
    record.steps.push_back(std::move(step));
    return record;
}

}  // namespace highwater
