// The formats of files in /proc, as pure functions.
//
// Reading a process's stat, io or smaps_rollup can sleep on that process's locks for as long as
// it holds them. Only the helper, which can be killed, may read those of a job's processes.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/base/text.hpp"
#include "common/model/process.hpp"

namespace highwater {

struct ProcessStat {
    std::string name;  // any bytes
    char state = '?';
    bool only_forked = false;        // it has not run a program of its own
    std::uint64_t major_faults = 0;  // with those of reaped children
    CpuTime cpu;                     // likewise
    Bytes virtual_size;
    Bytes resident;
    unsigned last_cpu = 0;
};

// The cheap counters, which take none of the process's locks.
struct ProcessStatus {
    Bytes unreclaimable;  // anonymous, shared and swapped, in full even where others share it
    Bytes huge_pages;     // from hugetlbfs
    Bytes files;          // mapped and resident
    Bytes locked;         // address space, of any kind
    Bytes peak;           // of the resident size
    Bytes shared;         // shared memory and tmpfs files that are mapped and resident
    Bytes virtual_peak;
};

struct ProportionalSize {
    Bytes all;
    Bytes needed;  // without mapped files where the kernel tells them apart (5.3), with swap
    std::optional<Bytes> files;
    std::optional<Bytes> anonymous;  // less what is still lazily freed
    std::optional<Bytes> shared;
    Bytes lazily_freed;
};

std::optional<ProcessStat> parse_process_stat(std::string_view text);
std::optional<IoCounts> parse_process_io(std::string_view text);

// What /proc/PID/io says was written to anything but a disk.
Bytes parse_unbacked_writes(std::string_view io);

std::optional<ProcessStatus> parse_process_status(std::string_view text);
std::optional<ProportionalSize> parse_smaps_rollup(std::string_view text);

// cgroup.procs, or /proc/PID/task/TID/children. The result is sorted.
std::vector<pid_t> parse_pids(std::string_view text);

// The node's count in /proc/vmstat. A kernel without huge pages has had none.
std::optional<std::uint64_t> parse_huge_faults(std::string_view vmstat);

// The evicted file pages that were read again, by /proc/vmstat or by memory.stat of cgroup v2.
std::optional<Bytes> parse_refaults(const Counters& counts);

// /proc/PID/cmdline as one line, cut to `longest_command`.
std::string parse_command_line(std::string_view text);

// Whether /proc/PID/mountinfo lists a network file system that can be written.
bool has_writable_network_mount(std::string_view mountinfo);

// The first clock rate in /proc/cpuinfo.
std::optional<std::uint32_t> parse_cpuinfo_mhz(std::string_view text);

}  // namespace highwater
