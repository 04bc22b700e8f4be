// With memory cgroups, the need is the model's. This puts its figures into snapshots and records.

#include "common/model/remote_memory.hpp"
#include "common/sampler/cgroup_sampler.hpp"
#include "common/sampler/memory_source.hpp"
#include "common/sampler/oom_kills.hpp"

namespace highwater {
namespace {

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

// `usage` holds what scans have found.
void fill_in(Usage& usage, const CgroupReader& cgroup, const std::optional<CgroupFigures>& figures,
             CgroupHistory history) {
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
    usage.refaulted = figures->counters.refaulted;
    usage.timeline = std::move(history.timeline);
    usage.peak_process = std::move(history.peak_process);
    usage.dirty_peak = history.dirty_peak;
    keep_larger(usage.mapped_files, history.mapped_files);

    // Those that the job was itself charged for are in its need already.
    keep_larger(usage.locked_files, history.locked_files);
    if (usage.locked_files) usage.locked_files = *usage.locked_files - figures->peak.held.locked;
}

class CgroupSource final : public MemorySource {
public:
    CgroupSource(StepReader found, const StepSetup& setup, const std::vector<StepTask>& tasks)
        : tasks_(tasks), sampler_(std::move(found), setup, tasks) {
        if (setup.recording) kills_.emplace(reader().step_path());
    }

    Bytes sample() override {
        sampler_.sample();
        return after_sample();
    }
    Bytes sample_every_task() override {
        sampler_.sample_every_task();
        return after_sample();
    }
    Bytes finish_task(std::size_t index) override {
        sampler_.finish_task(index);
        return after_sample();
    }
    void finish() override { sampler_.finish(); }

    void read_cpu() override {
        for (std::size_t index = 0; index < tasks_.size(); ++index) {
            CgroupReader* cgroup = sampler_.cgroup_of(index);
            if (cgroup != nullptr && !tasks_[index].ended) cgroup->read_cpu();
        }
        ++cpu_readings_;
    }

    void read_details() override {
        StepReader& cgroups = sampler_.reader();
        cgroups.step.read_cpu();
        cgroups.step.read_details();
        cgroups.job.read_details();
        sampler_.read_stepds();
        if (auto stat = read_file(cgroups.job.path().memory + "/memory.stat")) {
            memory_stat_ = std::move(*stat);
        }
        remote_.add(cgroups.step.details().on_numa_node);
        if (!kills_) return;
        kills_->note_count(cgroups.step.files().oom_kills());
        kills_->read_log();
    }

    [[nodiscard]] ScanPolicy scan_policy() const override { return ScanPolicy::beside_cgroups(); }
    [[nodiscard]] ScanSchedule::Hints scan_hints() const override { return model().scan_hints(); }

    // A task without a cgroup of its own is its first process's descendants. Whatever those leave
    // out of the step's cgroup counts for the step alone.
    [[nodiscard]] ScanRequest scan_request() const override {
        ScanRequest request;
        bool tasks_cover_step = true;
        for (std::uint32_t index = 0; index < tasks_.size(); ++index) {
            const StepTask& task = tasks_[index];
            const CgroupReader* cgroup = sampler_.cgroup_of(index);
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
            request.targets.push_back({no_task, reader().step.path().memory, 0});
        }
        request.numa = remote_.needs_local_nodes(reader().step.details().on_numa_node);
        request.marks = sampler_.wants_marks();
        return request;
    }

    void add_scan(const ScanReply& reply, std::optional<Bytes> needed) override {
        sampler_.add_scan(reply, needed.has_value());
        remote_.add(reader().step.details().on_numa_node, reply.local_nodes);
    }

    [[nodiscard]] std::optional<Need> step_need() const override { return need_of(model().step()); }
    [[nodiscard]] std::optional<Need> job_need() const override { return need_of(model().job()); }

    [[nodiscard]] LimitUse limit_use(bool whole_job) const override {
        return {(whole_job ? job_need() : step_need()).value_or(Need{}).low,
                first_limit((whole_job ? reader().job : reader().step).details())};
    }

    [[nodiscard]] std::vector<pid_t> processes() const override {
        return processes_in(reader().step.path().memory);
    }

    [[nodiscard]] std::size_t oom_victims() const override {
        return kills_ ? kills_->victims() : 0;
    }
    [[nodiscard]] const Trace* trace() const override { return sampler_.trace(); }

    [[nodiscard]] std::uint64_t version() const override {
        return model().version() + cpu_readings_ + (kills_ ? kills_->logged() : 0);
    }

    void describe(std::size_t index, TaskFigures& task) const override {
        const CgroupReader* cgroup = sampler_.cgroup_of(index);
        if (cgroup != nullptr && cgroup->cpu()) task.cpu = cgroup->cpu();
        const auto figures = model().task(index);
        if (!figures) return;
        task.current_need = figures->latest.held.need();
        task.need = figures->need;
        task.charged_peak = figures->counters.peak;
        task.major_faults = figures->counters.major_faults;
    }

    void describe(Snapshot& snapshot) const override {
        snapshot.from_cgroups = true;
        snapshot.needs_read_at = model().tasks_read_at();
        snapshot.job_need = job_need();
        snapshot.stepd = model().stepd();
    }

    // CPU time, kills and what scans found are the step's own. Merging adds up the job's.
    void describe(Record& job, StepRecord& step) const override {
        step.usage.cpu = reader().step.cpu();
        if (kills_) kills_->describe(step.usage);
        step.remote_numa = remote_.peak();
        job.usage = step.usage;
        fill_in(step.usage, reader().step, model().step(), model().step_history());
        fill_in(job.usage, reader().job, model().job(), model().job_history());

        const CgroupPath& path = reader().job.path();
        job.source = path.version == CgroupVersion::v1 ? Source::cgroup_v1 : Source::cgroup_v2;
        job.cgroup = path.memory;
        job.memory_stat = memory_stat_;
        if (job.usage.need) job.stepd = model().stepd();
    }

private:
    [[nodiscard]] const StepReader& reader() const { return sampler_.reader(); }
    [[nodiscard]] const StepModel& model() const { return sampler_.model(); }

    Bytes after_sample() {
        if (kills_) kills_->read_log();
        return model().movement();
    }

    const std::vector<StepTask>& tasks_;
    CgroupSampler sampler_;
    std::optional<OomKills> kills_;  // only for a record
    RemoteMemory remote_;
    std::optional<std::string> memory_stat_;
    std::uint64_t cpu_readings_ = 0;
};

}  // namespace

std::unique_ptr<MemorySource> open_cgroup_source(const StepSetup& setup,
                                                 const std::vector<StepTask>& tasks) {
    std::vector<pid_t> pids;
    pids.reserve(tasks.size());
    for (const StepTask& task : tasks) pids.push_back(task.roots.front());
    auto reader =
        StepReader::find(pids, setup.recording ? setup.recording->step : "extern", setup.proc);
    return reader ? std::make_unique<CgroupSource>(std::move(*reader), setup, tasks) : nullptr;
}

}  // namespace highwater
