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

    // On v1 each task has a cgroup that counts its kills alone, which we have yet to find.
    void note_new_task() { may_have_new_cgroups_ = whole_tree_; }

    // Whether the OOM killer has just been at work. Once that is known, asking opens no file.
    bool must_wait(Clock::time_point now);

private:
    struct Counter {
        ControlFile file;
        std::uint64_t last = 0;
    };

    void find_cgroups();
    bool has_new_event();

    std::optional<CgroupPath> cgroup_;
    bool whole_tree_;
    bool may_have_new_cgroups_ = false;
    std::map<std::string, Counter> counters_;  // by folder
    Clock::time_point wait_until_;
};

}  // namespace highwater::run
