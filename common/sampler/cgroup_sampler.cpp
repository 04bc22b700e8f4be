#include "common/sampler/cgroup_sampler.hpp"

#include <algorithm>

namespace highwater {
namespace {

// A trace stays in slurmstepd's memory until the step ends. This many take some 20 MiB at most.
constexpr std::size_t longest_trace = 10'000;

std::optional<Need> need_of(const std::optional<CgroupFigures>& figures) {
    return figures ? std::optional(figures->need) : std::nullopt;
}

// Slurm throttles a job at memory.high, where the site lets it go past its request.
std::optional<Bytes> first_limit(const CgroupDetails& details) {
    const auto limit = details.limit.value_or(Limit::unlimited()).bytes;
    return details.throttle_limit && (!limit || details.throttle_limit < limit)
               ? details.throttle_limit
               : limit;
}

}  // namespace

std::vector<pid_t> first_processes(const std::vector<StepTask>& tasks) {
    std::vector<pid_t> pids;
    pids.reserve(tasks.size());
    for (const StepTask& task : tasks) pids.push_back(task.roots.front());
    return pids;
}

CgroupSampler::CgroupSampler(StepReader reader, const StepSetup& setup,
                             const std::vector<StepTask>& tasks, const ProcessPeaks& scanned)
    : tasks_(tasks),
      scanned_(scanned),
      reader_(std::move(reader)),
      probe_(setup),
      trace_{reader_.start(), {}},
      tracing_(!setup.settings.trace.empty()),
      model_(trace_.start) {
    check_on_probe(true);
    heard_all_exits_ = true;  // no task has been released yet
    if (setup.recording) kills_.emplace(reader_.step_path());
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
    if (std::exchange(asked_for_exits_, true)) return false;
    if (auto listener = ExitListener::open(first_processes(tasks_))) {
        exits_.emplace(std::move(*listener));
    }
    heard_all_exits_ = false;
    return false;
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

void CgroupSampler::take_sample(TasksToRead tasks) {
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

    // We may have lost the CPU between the two readings. What seem to be another step's page faults
    // are then our own.
    if (!probed && model_.leaves_faults_to_other_steps(sample)) {
        sample.step_again = reader_.step.peek();
    }

    if (tasks.ended) read_task(*tasks.ended, sample);
    sample.every_task = tasks.all || model_.tasks_are_due(sample);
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
    if (model_.stepds_are_due(now)) observe(read_stepds(reader_.job.path(), Clock::now()));
    if (model_.probe_was_wrong() && probed) {
        probe_.report_disagreement();
        reader_.drop_probe();
    }
    probed_ = probed && !model_.probe_was_wrong();
}

void CgroupSampler::observe_ending(std::optional<std::uint32_t> task, const CgroupReader& cgroup) {
    if (!exits_) return;
    auto left = processes_in(cgroup.path().memory);
    std::erase(left, getpid());  // on v1, slurmstepd is in the step's cgroup
    observe(Ended{task, !left.empty()});
}

void CgroupSampler::read_cpu() {
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
        CgroupReader* cgroup = cgroup_of(*this, index);
        if (cgroup != nullptr && !tasks_[index].ended) cgroup->read_cpu();
    }
    ++cpu_readings_;
}

void CgroupSampler::sample(TasksToRead tasks) {
    if (tasks.all) read_cpu();
    if (CgroupReader* cgroup = tasks.ended ? cgroup_of(*this, *tasks.ended) : nullptr) {
        cgroup->read_cpu();
    }
    const bool last = tasks.ended && std::ranges::all_of(tasks_, &StepTask::ended);
    if (last) reader_.job.flush_stat();
    take_sample(tasks);
    if (kills_) kills_->read_log();
    if (!tasks.ended) return;

    if (const CgroupReader* own = reader_.task(*tasks.ended)) {
        observe_ending(static_cast<std::uint32_t>(*tasks.ended), *own);
    }
    if (last) observe_ending(std::nullopt, reader_.step);
}

void CgroupSampler::read_details(bool last) {
    if (last && !std::ranges::all_of(tasks_, &StepTask::ended)) {
        reader_.job.flush_stat();
        take_sample({.all = true});
        observe_ending(std::nullopt, reader_.step);
    }
    if (last && model_.probe_was_right()) probe_.report_agreement();
    if (last && !kills_) return;  // no record is saved

    reader_.step.read_cpu();
    reader_.step.read_details();
    reader_.job.read_details();
    observe(read_stepds(reader_.job.path(), Clock::now()));
    if (auto stat = read_file(reader_.job.path().memory + "/memory.stat")) {
        memory_stat_ = std::move(*stat);
    }
    remote_.add(reader_.step.details().on_numa_node);
    if (!kills_) return;
    kills_->note_count(reader_.step.files().oom_kills());
    kills_->read_log();
}

// A task without a cgroup of its own is its first process's descendants. Whatever those leave out
// of the step's cgroup counts for the step alone.
ScanRequest CgroupSampler::start_scan() {
    read_cpu();
    ScanRequest request;
    bool tasks_cover_step = true;
    for (std::uint32_t index = 0; index < tasks_.size(); ++index) {
        const StepTask& task = tasks_[index];
        const CgroupReader* cgroup = cgroup_of(*this, index);
        tasks_cover_step = tasks_cover_step && cgroup != nullptr;
        if (task.ended) continue;
        if (cgroup != nullptr) {
            request.targets.push_back({index, cgroup->path().memory, task.roots.front()});
        } else {
            for (const pid_t root : task.roots) request.targets.push_back({index, "", root});
        }
    }
    if (!tasks_cover_step) {
        const auto no_task = static_cast<std::uint32_t>(tasks_.size());
        request.targets.push_back({no_task, reader_.step.path().memory, 0});
    }
    request.numa = remote_.needs_local_nodes(reader_.step.details().on_numa_node);
    request.marks = exits_.has_value();
    const MemoryReading& step = model_.latest_step();
    request.lazily_freed = !same_level(step.held.need(), step.held.need() + step.lazily_freed);
    return request;
}

void CgroupSampler::add_scan(const ScanReply& reply, std::optional<Bytes> needed) {
    ProcessSample sample{wall_now(), {}, reply.largest_now.found(), {}};
    for (const TargetScan& target : reply.targets) {
        const ProcessTotals totals = needed ? target.totals : ProcessTotals{};
        sample.tasks.push_back(
            {target.task, target.marks, totals.pss_anonymous, totals.lazily_freed});
    }
    if (exits_) sample.exits = exits_->take();
    observe(std::move(sample));
    remote_.add(reader_.step.details().on_numa_node, reply.local_nodes);
}

MemoryStatus CgroupSampler::status() const {
    return {.step_need = need_of(model_.step()),
            .job_need = need_of(model_.job()),
            .step_limit = first_limit(reader_.step.details()),
            .job_limit = first_limit(reader_.job.details()),
            .movement = model_.movement(),
            .scan_hints = model_.scan_hints(),
            .oom_victims = kills_ ? kills_->victims() : 0,
            .probe_was_wrong = model_.probe_was_wrong(),
            .probed = probed_,
            .version = model_.version() + cpu_readings_ + (kills_ ? kills_->logged() : 0)};
}

std::vector<pid_t> CgroupSampler::processes() const {
    return processes_in(reader_.step.path().memory);
}

void CgroupSampler::describe(Snapshot& snapshot) const {
    snapshot.from_cgroups = true;
    snapshot.needs_read_at = model_.tasks_read_at();
    snapshot.stepd = model_.stepd();
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
        TaskFigures& task = snapshot.tasks[index];
        if (const CgroupReader* cgroup = cgroup_of(*this, index)) {
            if (cgroup->cpu()) task.cpu = cgroup->cpu();
            task.peak_counter = cgroup->path().peak_counter();
        }
        const auto figures = model_.task(index);
        if (!figures) continue;
        task.current_need = figures->latest.held.need();
        task.need = figures->need;
        task.charged_peak = figures->counters.peak;
        task.major_faults = figures->counters.major_faults;
    }
}

// `usage` holds what scans have found.
void CgroupSampler::describe(Usage& usage, const CgroupReader& cgroup,
                             const std::optional<CgroupFigures>& figures,
                             CgroupHistory history) const {
    const CgroupDetails& details = cgroup.details();
    usage.limit = details.limit.value_or(Limit::unlimited()).bytes;
    usage.throttle_limit = details.throttle_limit;
    usage.limit_hits = details.limit_hits;
    usage.some_stalled = details.some_stalled;
    usage.all_stalled = details.all_stalled;
    if (!figures) return;

    usage.need = figures->need;
    usage.measured_by = figures->measured_by;
    usage.peak = figures->peak;
    usage.latest = figures->latest;
    usage.charged_peak = figures->counters.peak;
    usage.timeline = std::move(history.timeline);
    usage.peak_process = std::move(history.peak_process);
    usage.dirty_peak = history.dirty_peak;
    usage.reread_files = history.reread_files;
    keep_larger(usage.mapped_files, history.mapped_files);
    keep_larger(usage.uncharged_shared, history.uncharged_shared);
    keep_larger(usage.address_space, history.address_space);
    keep_larger(usage.heap_follows_limit, history.heap_follows_limit);

    // An exit record has a process's peak, but not what it had mapped. Any of that peak beyond the
    // job's own was charged elsewhere, be it files or shared memory.
    const auto job_peak = model_.latest_job().peak;
    if (usage.peak_process && job_peak && figures->measured_by != MeasuredBy::probe) {
        keep_larger(usage.mapped_files, {usage.peak_process->size - *job_peak -
                                         usage.uncharged_shared.value_or(Bytes{})});
    }

    // Those that the job was itself charged for are in its need already.
    keep_larger(usage.locked_files, history.locked_files);
    if (usage.locked_files) usage.locked_files = *usage.locked_files - figures->peak.held.locked;

    // Where the kernel does not count a cgroup's refaults, they are no more than the node's, nor
    // than the pages that it gave up. A job that never met a limit was not squeezed.
    usage.refaulted = figures->counters.refaulted;
    if (const auto on_node = reader_.node_refaults(); on_node && figures->counters.uncharges) {
        const bool limited = details.limit_hits > 0U || reader_.job.details().limit_hits > 0U;
        usage.refaulted =
            limited ? std::min(*on_node, pages(*figures->counters.uncharges)) : Bytes{};
    }
}

// CPU time, kills and what scans found are the step's own. Merging adds up the job's.
void CgroupSampler::describe(Record& job, StepRecord& step) const {
    step.usage.cpu = reader_.step.cpu();
    if (kills_) kills_->describe(step.usage);
    step.remote_numa = remote_.peak();

    // Only the probe sees who is charged for a page. Without it, shared memory that processes map
    // beyond the most that the job was ever charged for must be another cgroup's.
    const CgroupHistory of_job = model_.job_history();
    const auto figures = model_.step();
    if (scanned_.mapped_shared && figures && figures->measured_by != MeasuredBy::probe) {
        step.usage.uncharged_shared = *scanned_.mapped_shared - of_job.shared_peak;
    }

    job.usage = step.usage;
    describe(step.usage, reader_.step, figures, model_.step_history());
    describe(job.usage, reader_.job, model_.job(), of_job);
    keep_larger(job.usage.heap_follows_limit, step.usage.heap_follows_limit);

    const CgroupPath& path = reader_.job.path();
    job.source = path.version == CgroupVersion::v1 ? Source::cgroup_v1 : Source::cgroup_v2;
    job.cgroup = path.memory;
    job.memory_stat = memory_stat_;
    if (job.usage.need) job.stepd = model_.stepd();
}

}  // namespace highwater
