// Without a memory cgroup, the need is the highest PSS that a scan happened to see.

#include "common/sampler/memory_source.hpp"

namespace highwater {
namespace {

class PssSource final : public MemorySource {
public:
    PssSource(const std::vector<StepTask>& tasks, const ProcessModel& processes)
        : tasks_(tasks), processes_(processes) {}

    Bytes sample() override { return {}; }
    Bytes sample_every_task() override { return {}; }
    Bytes finish_task(std::size_t /*index*/) override { return {}; }
    void finish() override {}
    void read_cpu() override {}
    void read_details() override {}

    [[nodiscard]] ScanPolicy scan_policy() const override { return ScanPolicy::only_source(); }
    [[nodiscard]] ScanSchedule::Hints scan_hints() const override { return {}; }

    [[nodiscard]] ScanRequest scan_request() const override {
        ScanRequest request;
        for (std::uint32_t index = 0; index < tasks_.size(); ++index) {
            if (tasks_[index].ended) continue;
            for (const pid_t root : tasks_[index].roots)
                request.targets.push_back({index, "", root});
        }
        return request;
    }

    void add_scan(const ScanReply& reply, std::optional<Bytes> needed) override {
        if (!needed) return;
        Moment moment{wall_now(), {}};
        moment.held.anonymous = *needed;
        timeline_.add(moment);
        if (const auto largest = reply.largest_now.found())
            finder_.add_scanned({*largest, *needed});
    }

    [[nodiscard]] std::optional<Need> step_need() const override {
        const auto peak = processes_.step().needed;
        return peak ? std::optional(Need{*peak, *peak, std::nullopt}) : std::nullopt;
    }
    [[nodiscard]] std::optional<Need> job_need() const override { return step_need(); }

    [[nodiscard]] LimitUse limit_use(bool /*whole_job*/) const override {
        return {processes_.step().needed, std::nullopt};
    }

    [[nodiscard]] std::vector<pid_t> processes() const override {
        std::vector<pid_t> pids;
        for (std::size_t index = 0; index < tasks_.size(); ++index) {
            const auto& some = processes_.task(index).pids;
            pids.insert(pids.end(), some.begin(), some.end());
        }
        return pids;
    }

    [[nodiscard]] std::size_t oom_victims() const override { return 0; }
    [[nodiscard]] std::uint64_t version() const override { return 0; }
    [[nodiscard]] const Trace* trace() const override { return nullptr; }

    void describe(std::size_t /*index*/, TaskFigures& /*task*/) const override {}
    void describe(Snapshot& /*snapshot*/) const override {}

    void describe(Record& job, StepRecord& step) const override {
        Usage& usage = step.usage;
        usage.need = step_need();
        if (usage.need) {
            usage.measured_by = MeasuredBy::samples;
            usage.timeline = timeline_.points();
            usage.latest = usage.timeline.back();
            usage.peak_process = finder_.find(std::nullopt);
        }
        job.source = Source::pss;
        job.usage = usage;
    }

private:
    const std::vector<StepTask>& tasks_;
    const ProcessModel& processes_;
    Timeline timeline_;
    PeakProcessFinder finder_;
};

}  // namespace

std::unique_ptr<MemorySource> open_pss_source(const std::vector<StepTask>& tasks,
                                              const ProcessModel& processes) {
    return std::make_unique<PssSource>(tasks, processes);
}

}  // namespace highwater
