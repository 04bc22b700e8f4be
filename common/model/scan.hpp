// What the helper finds when it reads /proc for a step's processes.
#pragma once

#include <vector>

#include "common/model/process.hpp"

namespace highwater {

// Sums over a task's processes.
struct ProcessTotals {
    Bytes virtual_size;
    Bytes resident;
    Bytes huge_pages;
    IoCounts io;
    CpuTime cpu;
    std::uint64_t major_faults = 0;
    std::uint32_t frequency = 0;  // of the CPU that the first process last ran on; 0 if unknown

    // Processes often map the same files, so these are of the one that has the most.
    Bytes mapped_files;
    Bytes locked_files;
    Bytes mapped_shared;
    Bytes address_space;
    bool heap_follows_limit = false;  // for any of them

    std::optional<Bytes> pss;  // only if every process was read, as are the next four
    std::optional<Bytes> pss_files;
    std::optional<Bytes> pss_shared;
    std::optional<Bytes> pss_anonymous;  // less what is still lazily freed
    std::optional<Bytes> lazily_freed;
    std::optional<Bytes> needed;  // from PSS, or for a process too large, from its cheap counters
    bool complete = true;         // no process was avoided
};

struct TargetScan {
    std::uint32_t task = 0;
    std::vector<pid_t> pids;
    ProcessTotals totals;
    std::vector<ProcessMarks> marks = {};  // only if they were asked for

    static auto fields(auto& self) {
        return std::tie(self.task, self.pids, self.totals, self.marks);
    }
};

// The process with the most anonymous and shared memory. Its pid is 0 if there was none.
struct LargestProcess {
    pid_t pid = 0;
    std::string name;
    std::string command;  // empty if it could not be read
    Bytes size;

    [[nodiscard]] std::optional<PeakProcess> found() const {
        if (pid == 0) return std::nullopt;
        return PeakProcess{pid, name, command.empty() ? std::nullopt : std::optional(command),
                           size};
    }

    static auto fields(auto& self) {
        return std::tie(self.pid, self.name, self.command, self.size);
    }
};

struct ScanReply {
    std::vector<TargetScan> targets;
    std::vector<ProcessRecord> largest;  // only with PSS
    std::vector<unsigned> local_nodes;  // the NUMA nodes near the processes' CPUs; empty if unknown
    Microseconds pss_time{};            // for which the processes' mmap locks were held
    Microseconds other_time{};
    bool sharing_changed = false;  // while PSS was being read, so that its sum is off
    LargestProcess largest_now = {};

    static auto fields(auto& self) {
        return std::tie(self.targets, self.largest, self.local_nodes, self.pss_time,
                        self.other_time, self.sharing_changed, self.largest_now);
    }
};

}  // namespace highwater
