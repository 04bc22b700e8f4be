// Slurm polls after it has reaped a task, when the task's /proc entry is gone, and does not say
// which task it was. But the kernel has added the task's counters to slurmstepd's own.
#pragma once

#include <vector>

#include "common/kernel/control_file.hpp"
#include "common/kernel/proc.hpp"

namespace highwater {

struct ReapedUsage {
    CpuTime cpu;
    std::uint64_t major_faults = 0;
    std::optional<IoCounts> io;
};

// For the thread that forks and reaps the tasks. Each call costs a fixed number of system calls,
// however many tasks there are.
class Reaper {
public:
    Reaper();

    // Those of the processes that no longer exist.
    std::vector<pid_t> missing(const std::vector<pid_t>& processes);

    // What the children that were reaped since the last call have used. It is unknown if
    // slurmstepd has forked meanwhile, as for a task epilog, which it reaps without a poll.
    std::optional<ReapedUsage> newly_reaped();

    // Leaves out what has been reaped so far. For a moment when no task has been since the last
    // call of newly_reaped().
    void skip_other_children();

private:
    ReapedUsage all_reaped();
    IoCounts io_of_live_threads();

    ControlFile children_;
    std::vector<ControlFile> thread_io_;
    ControlFile process_io_{"/proc/self/io"};
    ReapedUsage reaped_;
    std::uint64_t forks_seen_;
};

}  // namespace highwater
