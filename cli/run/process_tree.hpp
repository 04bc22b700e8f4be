// Follows a set of processes and all that they start, through what /proc shows to their owner.
#pragma once

#include <ctime>
#include <list>
#include <unordered_map>
#include <unordered_set>

#include "common/kernel/control_file.hpp"
#include "common/model/process.hpp"

namespace highwater::run {

// Readings that are this close agree to a few MiB. If they are further apart, as when we lost the
// CPU, the top of a spike can have come and gone between them.
constexpr Microseconds one_instant = 200us;

// One look at a process's stat, status and io. The sizes are of what is resident.
struct ProcessReading {
    std::string name;  // any bytes
    pid_t parent = 0;
    bool running = false;
    bool only_forked = false;  // it has not run a program of its own
    std::uint64_t threads = 0;

    // Where its stack starts. fork() keeps this and exec() changes it, so only processes with the
    // same value can share anonymous memory.
    std::uint64_t family = 0;

    std::uint64_t faults = 0;         // minor ones
    std::uint64_t reaped_faults = 0;  // those of the children that it has waited for
    IoCounts io;                      // with those children's, as is the next
    Bytes written_to_disk;

    bool has_memory = false;  // false once it has begun to exit
    Bytes anonymous;
    Bytes shared;
    Bytes files;
    Bytes peak;  // of the three together: VmHWM
    Bytes page_tables;
    Bytes swap;
    Bytes locked;
    Bytes huge_pages;
    Bytes address_space;  // VmPeak

    [[nodiscard]] Bytes resident() const { return anonymous + shared + files; }
};

struct Process {
    Process(pid_t id, bool is_descendant);

    pid_t pid;
    bool descendant;    // of a root, whose wait() therefore learns its peak
    bool ours = false;  // one of highwater's own
    ProcessReading now;
    ProcessReading before;  // at the update before; empty if it has started or called exec since

    // For SharedPages.
    Bytes inherited;   // anonymous memory that counts for another process of its family
    Bytes shared_pss;  // its share of shared memory, when that was last read

    std::optional<clockid_t> cpu_clock;
    std::chrono::nanoseconds cpu_time{-1};
    Clock::time_point ran_at;
    ControlFile stat;
    ControlFile status;
    ControlFile io;
    ControlFile children;  // of its first thread
};

// What went on between two updates, beyond what the living processes show.
struct TreeChanges {
    struct Ended {
        pid_t pid = 0;
        bool descendant = true;
        ProcessReading last;
        bool ours = false;
    };
    std::vector<Ended> ended;  // or called exec
    bool started_any = false;

    std::uint64_t faults = 0;         // all of them
    std::uint64_t unseen_faults = 0;  // by processes that ended, after we last saw them
    Bytes read;
    Bytes unbacked;  // written to anything but a disk: tmpfs, pipes, sockets
};

class ProcessTree {
public:
    // A root is a `highwater run`. What it did before this call does not count.
    void add_root(pid_t pid);

    // A process of the same job. It is a stranger unless it is found among a root's descendants.
    void add_stranger(pid_t pid);

    // Whether any process has used a CPU of late. This opens and reads no file.
    bool any_ran(Clock::time_point now);

    // Reads the processes that the last call of any_ran() found at work, and their new children.
    TreeChanges update(Clock::time_point now);

    // In the order in which they were found.
    std::list<Process>& processes() { return processes_; }
    [[nodiscard]] const std::list<Process>& processes() const { return processes_; }

private:
    // A parent's counters jump by its child's when it reaps the child. This takes out the part
    // that was counted while the child lived.
    class Reaped {
    public:
        void expect(std::uint64_t counted) { expected_ += counted; }
        std::uint64_t news_in(std::uint64_t jump);

    private:
        std::uint64_t expected_ = 0;
        std::uint64_t overdue_ = 0;  // from the update before
    };

    // How far the counters that take in a reaped child's have risen, over all processes.
    struct Jumps {
        std::uint64_t reaped_faults = 0;
        IoCounts io;
        Bytes written_to_disk;

        void add(const ProcessReading& before, const ProcessReading& now);
    };

    Process& add(pid_t pid, bool descendant);
    void reread_parent(pid_t pid, Jumps& jumps, TreeChanges& changes);
    void add_children(Process& parent);
    void forget(const Process& process, TreeChanges& changes);

    std::list<Process> processes_;
    std::unordered_map<pid_t, Process*> by_pid_;
    std::unordered_set<pid_t> roots_;
    std::string own_name_;
    Reaped faults_;
    Reaped read_;
    Reaped written_;
    Reaped written_to_disk_;
};

std::string proc_path(pid_t pid, std::string_view file);

}  // namespace highwater::run
