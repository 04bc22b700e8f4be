#include "common/kernel/step_reader.hpp"

#include <map>

#include "common/kernel/node_traits.hpp"
#include "common/kernel/proc.hpp"

namespace highwater {

CgroupReader::CgroupReader(CgroupPath path, PeakCounter peak, StatFlush flush)
    : path_(std::move(path)), files_(open_cgroup(path_, peak)), flush_(std::move(flush)) {}

void CgroupReader::use_probe(std::unique_ptr<ProbedCgroup> probed, bool from_the_start) {
    probed_ = std::move(probed);
    probed_since_last_reading_ = from_the_start;
}

// The probe comes second, so that it has seen every release that the files show.
std::optional<CgroupReading> CgroupReader::read() {
    const auto memory = flush_.read(*files_, latest_);
    if (!memory) return std::nullopt;
    latest_ = *memory;
    if (!probed_) return CgroupReading{*memory, std::nullopt};

    ProbeReading probe = probed_->collect();
    if (!std::exchange(probed_since_last_reading_, true) || leaving_probe_) probe.attached = false;
    if (leaving_probe_) drop_probe();
    return CgroupReading{*memory, std::move(probe)};
}

std::optional<MemoryReading> CgroupReader::peek() {
    return known(flush_.read(*files_to_peek_at_, latest_));
}

bool CgroupReader::has_changed(const MemoryReading& earlier) {
    return (probed_ && (leaving_probe_ || probed_->has_news())) || files_->changed_since(earlier);
}

std::optional<bool> CgroupReader::has_new_oom_event() {
    const auto events = files_->oom_events();
    if (!events) return std::nullopt;
    const auto before = std::exchange(oom_events_, events);
    return before && events > before;
}

void CgroupReader::read_cpu() {
    if (const auto cpu = files_->cpu()) cpu_ = cpu;
}

void CgroupReader::read_details() {
    if (auto details = files_->details(); details.limit) details_ = std::move(details);
}

std::optional<StepReader> StepReader::find(const std::vector<pid_t>& tasks, std::string_view step,
                                           const std::string& proc) {
    CgroupFinder finder(proc);
    auto cgroups = finder.step_of(tasks.front(), step);
    if (!cgroups) cgroups = finder.step_of(getpid(), step);
    if (!cgroups) return std::nullopt;
    return StepReader(std::move(finder), *cgroups, tasks, proc);
}

// Every step of a job reads the job's cgroup, so none may restart its peak counter.
StepReader::StepReader(CgroupFinder finder, const StepCgroups& cgroups, std::vector<pid_t> tasks,
                       const std::string& proc)
    : job(cgroups.job, PeakCounter::leave, {finder, cgroups.job.memory}),
      step(cgroups.tasks, PeakCounter::restart, {finder, cgroups.job.memory}),
      finder_(std::move(finder)),
      step_path_(cgroups.step_path),
      pids_(std::move(tasks)),
      tasks_(pids_.size()),
      vmstat_(proc + "/vmstat") {
    if (pids_.size() < 2) return;

    std::vector<std::optional<std::string>> folders;
    std::map<std::optional<std::string>, int> tasks_in;
    for (const pid_t pid : pids_) ++tasks_in[folders.emplace_back(finder_.task_of(pid))];
    for (std::size_t index = 0; index < folders.size(); ++index) {
        const auto& folder = folders[index];
        if (!folder || tasks_in[folder] > 1) continue;
        tasks_[index] =
            std::make_unique<CgroupReader>(cgroups.tasks.child(*folder), PeakCounter::restart);
    }
}

StepStart StepReader::start() {
    const auto huge_faults = read_node_huge_faults();
    StepStart start{Clock::now(), wall_now(), read_node_traits(), {huge_faults, huge_faults},
                    {},           {}};
    for (std::size_t index = 0; index < pids_.size(); ++index) {
        start.tasks.push_back({pids_[index], tasks_[index] != nullptr});
    }
    if (const auto reading = job.read()) start.job = reading->memory;
    if (step.path().version == CgroupVersion::v1 && start.job && !start.job->refaulted) {
        node_refaults_at_start_ = parse_refaults(Counters(vmstat_.read().value_or("")));
    }
    return start;
}

Result<> StepReader::use_probe(const std::shared_ptr<Probe>& probe, bool from_the_start) {
    using Kind = ProbedCgroup::Kind;
    Result<> all;
    const auto watch = [&](CgroupReader& reader, const CgroupPath& path, Kind kind) {
        if (!all) return;
        all = ProbedCgroup::watch(probe, path, kind).map([&](std::unique_ptr<ProbedCgroup> probed) {
            reader.use_probe(std::move(probed), from_the_start);
        });
    };
    for (const auto& task : tasks_) {
        if (task) watch(*task, task->path(), Kind::task);
    }
    watch(job, step.path(), Kind::job);
    watch(step, step.path(), Kind::step);
    if (all) probe_ = probe;
    if (!all) drop_probe();
    return all;
}

void StepReader::for_each_cgroup(void (CgroupReader::*visit)()) {
    (job.*visit)();
    (step.*visit)();
    for (const auto& task : tasks_) {
        if (task) (*task.*visit)();
    }
}

void StepReader::leave_probe() {
    probe_.reset();
    for_each_cgroup(&CgroupReader::leave_probe);
}

void StepReader::drop_probe() {
    probe_.reset();
    for_each_cgroup(&CgroupReader::drop_probe);
}

// We start when the accounting plugin has been given the last task, and task/cgroup can move that
// task afterwards: up to Slurm 24.11.2, ConstrainCores alone sends it to "task_special". That
// happens before the task is released, and what it does before we notice is left to the counters.
std::optional<std::uint32_t> StepReader::follow_last_task() {
    auto& last = tasks_.back();
    if (!last || finder_.task_of(pids_.back()) != shared_task_cgroup) return std::nullopt;
    const CgroupPath path = step.path().child(shared_task_cgroup);
    if (path == last->path()) return std::nullopt;

    last = std::make_unique<CgroupReader>(path, PeakCounter::restart);
    if (auto probe = probe_.lock()) {
        auto probed = ProbedCgroup::watch(std::move(probe), path, ProbedCgroup::Kind::task);
        if (probed) last->use_probe(std::move(*probed), false);
    }
    return static_cast<std::uint32_t>(tasks_.size() - 1);
}

std::optional<std::uint64_t> StepReader::read_node_huge_faults() {
    if (step.path().version != CgroupVersion::v1) return std::nullopt;
    return parse_huge_faults(vmstat_.read().value_or(""));
}

std::optional<Bytes> StepReader::node_refaults() const {
    if (!node_refaults_at_start_) return std::nullopt;
    const auto now = parse_refaults(Counters(vmstat_.read().value_or("")));
    return now ? std::optional(*now - *node_refaults_at_start_) : std::nullopt;
}

StepdSample read_stepds(const CgroupPath& job, Clock::time_point now) {
    StepdSample sample{now, 0, {}};
    for (const CgroupPath& stepd : stepd_cgroups(job)) {
        ++sample.count;
        if (const auto reading = open_cgroup(stepd)->memory()) {
            sample.held.anonymous += reading->held.anonymous;
            sample.held.kernel += reading->held.kernel;
        }
    }
    return sample;
}

}  // namespace highwater
