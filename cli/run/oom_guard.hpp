// Keeps the monitor from causing a second OOM kill.
//
// The kernel stops waiting for a victim (MMF_OOM_SKIP) a moment before the victim's pages are
// uncharged. Whoever in the cgroup allocates in that moment has another process killed, which can
// be the job's script. The monitor allocates when it opens a file, which a process's exit makes it
// do, and when it runs code that reclaim has evicted.
#pragma once

#include <map>

#include "cli/run/place.hpp"
#include "common/kernel/control_file.hpp"

namespace highwater::run {

// Locks the program's own pages, and those of its libraries as they are used, as far as
// RLIMIT_MEMLOCK allows.
void lock_code_in_memory();

class OomGuard {
public:
    explicit OomGuard(const Place& place);

    // Call when a task joins, as on v1 each has a cgroup that counts its kills alone.
    void find_cgroups();

    // Whether the OOM killer has just been at work. Asking allocates nothing.
    bool must_wait(Clock::time_point now);

private:
    std::uint64_t read_count();

    std::optional<CgroupPath> cgroup_;
    bool whole_tree_;
    std::map<std::string, ControlFile> counters_;  // by folder
    std::uint64_t count_ = 0;
    Clock::time_point wait_until_;
};

}  // namespace highwater::run
