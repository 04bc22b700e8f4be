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

// The tasks that a sample must read. It reads the others only if the step has changed enough.
struct TasksToRead {
    bool all = false;
    std::optional<std::size_t> ended = std::nullopt;  // the index of one that has just ended
};

// The few figures that the sampler's loop acts on.
struct MemoryStatus {
    std::optional<Need> step_need = {};
    std::optional<Need> job_need = {};
    std::optional<Bytes> step_limit = {};  // missing if none is enforced, as is the next
    std::optional<Bytes> job_limit = {};
    Bytes movement = {};  // how much went on between the last two samples
    ScanSchedule::Hints scan_hints = {};
    std::size_t oom_victims = 0;
    bool probe_was_wrong = false;
    bool probed = false;        // the probe keeps the peaks between samples
    std::uint64_t version = 0;  // rises whenever a figure may have changed other than by a scan
};

class MemorySource {
public:
    virtual ~MemorySource() = default;

    virtual void sample(TasksToRead tasks) = 0;

    // Whether the job has run out of memory, at any limit, since this was last asked, if known.
    virtual std::optional<bool> has_just_run_out() { return std::nullopt; }

    // Reads what is not read at each sample. `last` is set as the step ends.
    virtual void read_details(bool last) = 0;

    virtual ScanRequest start_scan() = 0;

    // `needed` is the step's need by PSS, if the reply has that.
    virtual void add_scan(const ScanReply& reply, std::optional<Bytes> needed) = 0;

    [[nodiscard]] virtual MemoryStatus status() const = 0;
    [[nodiscard]] virtual std::vector<pid_t> processes() const = 0;

    // Each is given what scans have found, and replaces whatever it knows better. The snapshot's
    // tasks are still in the order of their indices.
    virtual void describe(Snapshot& snapshot) const = 0;
    virtual void describe(Record& job, StepRecord& step) const = 0;

    // Null unless the setting trace= is on.
    [[nodiscard]] virtual const Trace* trace() const { return nullptr; }
};

// The arguments must outlive the source.
std::unique_ptr<MemorySource> open_pss_source(const std::vector<StepTask>& tasks,
                                              const ProcessModel& processes);

}  // namespace highwater
