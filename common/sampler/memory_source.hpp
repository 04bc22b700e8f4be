// Where a step's need comes from: its memory cgroups or, if it has none, its processes' PSS. The
// choice is made once, as the step starts.
#pragma once

#include <memory>

#include "common/model/process_model.hpp"
#include "common/model/step_model.hpp"
#include "common/sampler/snapshot.hpp"
#include "common/sampler/step_setup.hpp"

namespace highwater {

struct StepTask {
    std::uint32_t id = 0;
    std::vector<pid_t> roots;  // more than one only in the extern step
    bool ended = false;
};

// What --mem-warn compares.
struct LimitUse {
    std::optional<Bytes> need;   // the most that has certainly been needed
    std::optional<Bytes> limit;  // missing if none is enforced
};

class MemorySource {
public:
    virtual ~MemorySource() = default;

    // These three return how much went on since the sample before.
    virtual Bytes sample() = 0;
    virtual Bytes sample_every_task() = 0;
    virtual Bytes finish_task(std::size_t index) = 0;

    // The step's last readings.
    virtual void finish() = 0;

    // Bring up to date what is not read at each sample.
    virtual void read_cpu() = 0;
    virtual void read_details() = 0;

    [[nodiscard]] virtual ScanPolicy scan_policy() const = 0;
    [[nodiscard]] virtual ScanSchedule::Hints scan_hints() const = 0;
    [[nodiscard]] virtual ScanRequest scan_request() const = 0;

    // `needed` is the step's need by PSS, if the reply has that.
    virtual void add_scan(const ScanReply& reply, std::optional<Bytes> needed) = 0;

    [[nodiscard]] virtual std::optional<Need> step_need() const = 0;
    [[nodiscard]] virtual std::optional<Need> job_need() const = 0;
    [[nodiscard]] virtual LimitUse limit_use(bool whole_job) const = 0;
    [[nodiscard]] virtual std::vector<pid_t> processes() const = 0;
    [[nodiscard]] virtual std::size_t oom_victims() const = 0;

    // Rises whenever a figure may have changed for any reason but a scan.
    [[nodiscard]] virtual std::uint64_t version() const = 0;

    // Each is given what scans have found, and replaces whatever it knows better.
    virtual void describe(std::size_t index, TaskFigures& task) const = 0;
    virtual void describe(Snapshot& snapshot) const = 0;
    virtual void describe(Record& job, StepRecord& step) const = 0;

    // Null unless the setting trace= is on.
    [[nodiscard]] virtual const Trace* trace() const = 0;
};

// The arguments must outlive the source. The first is null if the step has no memory cgroup.
std::unique_ptr<MemorySource> open_cgroup_source(const StepSetup& setup,
                                                 const std::vector<StepTask>& tasks);
std::unique_ptr<MemorySource> open_pss_source(const std::vector<StepTask>& tasks,
                                              const ProcessModel& processes);

}  // namespace highwater
