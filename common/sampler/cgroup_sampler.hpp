// Joins the readers of a step's cgroups to its model: reads what the model asks for, tells it, and
// puts its figures into snapshots and records.
#pragma once

#include "common/kernel/step_reader.hpp"
#include "common/kernel/taskstats.hpp"
#include "common/model/remote_memory.hpp"
#include "common/sampler/memory_source.hpp"
#include "common/sampler/oom_kills.hpp"
#include "common/sampler/probe_user.hpp"

namespace highwater {

class CgroupSampler final : public MemorySource {
public:
    // `tasks` and `scanned` must outlive it.
    CgroupSampler(StepReader reader, const StepSetup& setup, const std::vector<StepTask>& tasks,
                  const ProcessPeaks& scanned);

    void sample(TasksToRead tasks) override;
    std::optional<bool> has_just_run_out() override { return reader_.job.has_new_oom_event(); }
    void read_details(bool last) override;
    ScanRequest start_scan() override;
    void add_scan(const ScanReply& reply, std::optional<Bytes> needed) override;

    [[nodiscard]] MemoryStatus status() const override;
    [[nodiscard]] std::vector<pid_t> processes() const override;
    void describe(Snapshot& snapshot) const override;
    void describe(Record& job, StepRecord& step) const override;
    [[nodiscard]] const Trace* trace() const override { return tracing_ ? &trace_ : nullptr; }

private:
    void take_sample(TasksToRead tasks);
    void read_task(std::size_t index, CgroupSample& sample);
    void read_cpu();
    std::optional<std::vector<ExitRecord>> take_exits();
    bool check_on_probe(bool from_the_start);
    void observe(Observation observation);
    void observe_ending(std::optional<std::uint32_t> task, const CgroupReader& cgroup);
    void describe(Usage& usage, const CgroupReader& cgroup,
                  const std::optional<CgroupFigures>& figures, CgroupHistory history) const;

    // The cgroup that holds this task and no other. Null if there is none.
    static auto* cgroup_of(auto& self, std::size_t task) {
        return self.tasks_.size() == 1 ? &self.reader_.step : self.reader_.task(task);
    }

    const std::vector<StepTask>& tasks_;
    const ProcessPeaks& scanned_;
    StepReader reader_;
    ProbeUser probe_;
    Trace trace_;  // its start is always set
    bool tracing_;
    StepModel model_;

    std::optional<ExitListener> exits_;  // only without the probe
    bool asked_for_exits_ = false;
    bool probed_ = false;
    bool heard_all_exits_ = true;  // since the last sample

    std::optional<OomKills> kills_;  // only for a record
    RemoteMemory remote_;
    std::optional<std::string> memory_stat_;
    std::uint64_t cpu_readings_ = 0;
};

// The first process of each task.
std::vector<pid_t> first_processes(const std::vector<StepTask>& tasks);

}  // namespace highwater
