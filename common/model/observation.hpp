// All that the model is ever told about a step's cgroups. A list of these is a trace.
#pragma once

#include <variant>
#include <vector>

#include "common/model/memory.hpp"
#include "common/model/process.hpp"

namespace highwater {

// What the kernel probe saw since the reading before. Each size is a maximum of its own.
struct ProbePeaks {
    Clock::time_point time;  // of `held`, as are the three after it
    Bytes held;              // the anonymous and unevictable LRU lists, and swap
    Bytes unevictable;
    Bytes swap;
    Bytes cache;
    Bytes uncached;  // the charge less the page cache, and so with all kernel memory
    Bytes charged;
    Bytes process;  // the anonymous and shared memory of any one process
};

// A process, and how much its whole cgroup held when it was seen.
struct ProcessSighting {
    PeakProcess process;
    Bytes level;
};

struct ProbeReading {
    bool attached = true;                    // for all the time since the reading before
    std::optional<ProbePeaks> peaks;         // missing if no memory was given back
    Bytes lazily_freed;                      // all that was ever passed to MADV_FREE
    Bytes mapped_files;                      // the most that one process had resident
    Bytes locked_files;                      // and the most of that which it can have locked
    std::optional<ProcessSighting> largest;  // if it has changed

    // These run from the step's start, and mean what they do in a record's Usage.
    Bytes uncharged_shared;
    Bytes reread_files;
    Bytes address_space;
    bool heap_follows_limit = false;
};

struct CgroupReading {
    MemoryReading memory;
    std::optional<ProbeReading> probe;  // missing where there is no probe
};

// cgroup v1 does not count its huge page faults, but it cannot have had more than the whole node.
// The node's count is read before and after the cgroups, so that a difference spans a whole gap.
struct NodeHugeFaults {
    std::optional<std::uint64_t> before;
    std::optional<std::uint64_t> after;
};

// A process that has ended anywhere on the node.
struct ExitRecord {
    ProcessMarks process;
    pid_t parent = 0;
    bool orphan = false;  // a user's process whose parent no longer tells which job it was in
};

// What differs from node to node.
struct NodeTraits {
    Bytes noise = mib(1);  // how far the kernel's counters can lag, which grows with the CPUs
    Bytes largest_fault = pages(1);  // what one fault can allocate without counting as a huge one
    Bytes rss_lag = {};              // how far one process's resident size can lag
    Bytes fault_lag =
        {};  // what faults can have allocated that a cgroup's counters do not show yet
    bool huge_shared = false;  // a fault on shared memory can take a huge page, and counts as small

    // A difference between two counters that is larger than this is real.
    [[nodiscard]] Bytes margin() const { return noise + mib(3); }
};

struct TaskStart {
    pid_t pid = 0;
    bool has_cgroup = false;  // of its own. A step's only task has none, since it has the step's.
};

// The step's cgroups exist, and its tasks are about to be released.
struct StepStart {
    Clock::time_point time;
    WallTime wall;
    NodeTraits node;
    NodeHugeFaults node_huge_faults;
    std::vector<TaskStart> tasks;
    std::optional<MemoryReading> job;  // which may be older than the step
};

struct TaskReading {
    std::uint32_t task = 0;  // an index into StepStart::tasks
    CgroupReading cgroup;
};

struct CgroupSample {
    Clock::time_point time;
    WallTime wall;
    std::optional<CgroupReading> step;
    std::optional<CgroupReading> job;  // missing while it has not changed

    // The step once more, after the job, if it had seemed to take little or no memory.
    std::optional<MemoryReading> step_again;

    std::vector<TaskReading> tasks;
    bool every_task = false;  // that is still running
    NodeHugeFaults node_huge_faults;

    // Those since the sample before. Missing if nobody was listening, or if some were dropped.
    std::optional<std::vector<ExitRecord>> exits;
};

// What the job's slurmstepds hold together.
struct StepdSample {
    Clock::time_point time;
    std::uint32_t count = 0;
    Breakdown held;
};

struct TaskProcesses {
    std::uint32_t task = 0;  // past the last task, for processes that belong to none
    std::vector<ProcessMarks> marks;

    // Anonymous memory less what is still lazily freed, if every process's page tables were read.
    std::optional<Bytes> anonymous;
    std::optional<Bytes> lazily_freed = std::nullopt;  // the part that was left out
};

// The step's living processes.
struct ProcessSample {
    WallTime wall;
    std::vector<TaskProcesses> tasks;
    std::optional<PeakProcess> largest;
    std::vector<ExitRecord> exits;  // since the last sample, and so of any that the scan missed
};

// A task has ended or, with no `task`, the whole step.
struct Ended {
    std::optional<std::uint32_t> task;
    bool left_processes = false;
};

// Slurm has moved a task to another cgroup, whose counters start from zero.
struct TaskMoved {
    std::uint32_t task = 0;
};

using Observation = std::variant<CgroupSample, StepdSample, ProcessSample, Ended, TaskMoved>;

struct Trace {
    StepStart start;
    std::vector<Observation> observations;
};

}  // namespace highwater
