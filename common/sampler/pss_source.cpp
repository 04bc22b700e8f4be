// Without a memory cgroup, the need is the highest PSS that a scan happened to see.

#include "common/sampler/memory_source.hpp"

namespace highwater {
namespace {

class PssSource final : public MemorySource {
public:
    PssSource(const std::vector<StepTask>& tasks, const ProcessModel& processes)
        : tasks_(tasks), processes_(processes) {}

    void sample(TasksToRead /*tasks*/) override {}
    void read_details(bool /*last*/) override {}

    ScanRequest start_scan() override {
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

    [[nodiscard]] MemoryStatus status() const override {
        const auto peak = processes_.step().needed;
        const auto need = peak ? std::optional(Need{*peak, *peak, std::nullopt}) : std::nullopt;
        return {.step_need = need, .job_need = need};
    }

    [[nodiscard]] std::vector<pid_t> processes() const override {
        std::vector<pid_t> pids;
        for (std::size_t index = 0; index < tasks_.size(); ++index) {
            const auto& some = processes_.task(index).pids;
            pids.insert(pids.end(), some.begin(), some.end());
        }
        return pids;
    }

    void describe(Snapshot& /*snapshot*/) const override {}

    void describe(Record& job, StepRecord& step) const override {
        Usage& usage = step.usage;
        usage.need = status().step_need;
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
