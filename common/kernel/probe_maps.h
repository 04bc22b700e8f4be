// The BPF maps through which the kernel probe and slurmstepd talk. Both C and C++ include this.
// Sizes are in pages, and times in nanoseconds of CLOCK_MONOTONIC.
#pragma once

#include <linux/types.h>

// NOLINTBEGIN(modernize-avoid-c-arrays)

// A step takes two entries, and each task of a step with several takes one.
enum { PROBE_MOST_ENTRIES = 8192 };

// The indices of the array "hw_node".
enum probe_node_index {
    PROBE_GENERATION,  // changes whenever a cgroup is added, so that CPUs look again
    PROBE_NUMA_NODES,  // how many the kernel has room for
    PROBE_PAGE_BYTES,
    PROBE_DISAGREEMENTS,  // steps in a row that found the probe wrong
    PROBE_NODE_VALUES
};

enum probe_scope {
    PROBE_OWN,  // the cgroup and everything below it
    PROBE_JOB,  // for a step: its job's cgroup. Each step collects the job's peaks for itself.
};

struct probe_key {
    __u32 cgroup;  // the inode number of its folder
    __u32 scope;
};

enum probe_role { PROBE_STEP, PROBE_TASK };

// The highest values since slurmstepd last collected them. Each is a maximum of its own.
struct probe_peaks {
    __u64 held;     // the anonymous and unevictable LRU lists, and swap
    __u64 held_at;  // these four are from the moment of `held`
    __u64 unevictable;
    __u64 swap;
    __u64 cache;     // the file LRU lists
    __u64 uncached;  // the charge, less the file lists and their buffer heads
    __u64 charged;
    __u64 process;  // the anonymous and shared memory of one process, as it gave some back
};

// The largest process that gave memory back while the cgroup was at its highest.
struct probe_process {
    __u64 held;  // by the whole cgroup
    __u64 size;
    __u32 pid;
    __u32 command_length;
    char name[16];
    char command[256];  // its arguments, each ended by a zero byte
};

// A value of the hash "hw_cgroups". slurmstepd creates it, and from then on only the probe writes.
//
// To collect the peaks, slurmstepd reads the entry and then copies `changed_at` to the hash
// "hw_collected". The probe starts the peaks afresh only while the two are equal, so a peak that
// comes in between is not lost. `changed_at` is first, so that it is read before what it dates.
struct probe_entry {
    __u64 changed_at;
    struct probe_peaks peaks;
    __u64 latest;            // `held` at the last reading
    __u64 lazily_freed;      // all that MADV_FREE was ever asked to free
    __u64 mapped_files;      // the most that one process had resident
    __u64 locked_files;      // and the most of that which it can have locked
    __u64 address_space;     // the most that one process had
    __u64 reread_files;      // the parts of files that were read three times or more
    __u64 uncharged_shared;  // shared memory that was used, and is charged outside the job
    __u32 runtimes_ended;
    __u32 too_many_cgroups;

    // Set by slurmstepd.
    __u8 role;
    __u8 levels_below_job;
    __u8 is_v1;

    // When the next reading is due: at this time, or once the charge has passed this ceiling.
    __u64 due_at;
    __u64 ceiling;

    struct probe_process largest;
};

// A value of the array "hw_runtimes": how a JVM or the like was started, copied as it exits. One
// that lives for a second can fall between two scans of /proc.
struct probe_runtime {
    __u32 cgroup;  // of its step
    __u32 number;  // the step's `runtimes_ended` before it
    __u32 arguments_length;
    __u32 length;
    char name[16];
    char text[1 << 15];  // its arguments and then its environment, each ended by a zero byte
};

enum { PROBE_RUNTIME_SLOTS = 64 };

static inline __u32 probe_runtime_slot(__u32 cgroup, __u32 number) {
    return (((cgroup * 2654435761U) >> 16U) + number) % PROBE_RUNTIME_SLOTS;
}

// NOLINTEND(modernize-avoid-c-arrays)
