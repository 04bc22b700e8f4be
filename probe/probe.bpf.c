// The kernel probe. A peak can only end when memory is given back, so a reading of the job's
// cgroups that is taken on entry to each release misses none. docs/method.md has the reasoning.
//
// Functions that are not static are verified once each, whatever loops call them, which keeps
// loading quick. Before Linux 5.12 they can take only numbers, so their state is kept for each CPU.

#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "common/kernel/probe_maps.h"
#include "probe/kernel_types.h"

char probe_license[] SEC("license") = "GPL";

enum {
    MOST_LEVELS = 12,  // of cgroups between a process and its step
    MOST_NUMA_NODES = 64,
    MOST_ZONES = 6,
    MOST_STEPS =
        128,     // of one job. Any more learn only of the job's peaks that they end themselves.
    MOVES = 90,  // squared, the most moves in one walk: two for each of some 4,000 cgroups
    MOST_BLOCKS = 1024,  // in one read or mapping, which is enough for a file of 1 TiB
    MOST_USES = 65536,   // blocks that the node remembers
    REREAD = 3,          // so many reads of a block make it one that is read over and over
};

struct cgroup_ref {
    struct cgroup_subsys_state* css;
    __u32 id;
};

struct lists {
    __s64 held;  // anonymous and unevictable
    __s64 unevictable;
    __s64 file;
};

// A watched cgroup that the walk is inside.
struct entered {
    struct cgroup_ref cgroup;
    struct lists before;  // the walk's sums as it entered
    __u64 charged;
};

// A range of a file, in bytes, that is being read or mapped.
struct file_range {
    __u64 inode;
    __u64 at;
    __u64 end;
    __u64 name;   // a hash that tells the file from all others
    __u64 phase;  // where in each block the byte that stands for it is
    bool in_tmpfs;
};

struct cpu_state {
    bool busy;

    // Where the last process that ran here belongs. `step.css` is null outside jobs.
    __u64 serial;
    __u64 generation;
    struct cgroup_ref own;  // its task, or else its step
    struct cgroup_ref step;
    struct cgroup_subsys_state* job;

    __u64 now;
    __u64 process_size;
    __u64 numa_nodes;

    struct cgroup_subsys_state* root;
    struct cgroup_subsys_state* at;
    bool leaving;
    struct lists sums;
    struct entered in_step;
    struct entered in_task;
    __u32 step_count;
    __u32 steps[MOST_STEPS];

    struct file_range range;
    struct probe_peaks reading;
    __s64 counts[MAX_NR_GENS * ANON_AND_FILE * MOST_ZONES];
};

#define MAP(name, kind, key_type, value_type, count) \
    struct {                                         \
        __uint(type, kind);                          \
        __uint(max_entries, count);                  \
        __uint(key_size, sizeof(key_type));          \
        __uint(value_size, sizeof(value_type));      \
    } name SEC(".maps")

MAP(hw_node, BPF_MAP_TYPE_ARRAY, __u32, __u64, PROBE_NODE_VALUES);
MAP(hw_cgroups, BPF_MAP_TYPE_HASH, struct probe_key, struct probe_entry, PROBE_MOST_ENTRIES);
MAP(hw_collected, BPF_MAP_TYPE_HASH, struct probe_key, __u64, PROBE_MOST_ENTRIES);
MAP(hw_runtimes, BPF_MAP_TYPE_ARRAY, __u32, struct probe_runtime, PROBE_RUNTIME_SLOTS);
MAP(hw_uses, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, MOST_USES);
MAP(hw_cpu, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct cpu_state, 1);

static __always_inline struct cpu_state* this_cpu(void) {
    const __u32 only = 0;
    return bpf_map_lookup_elem(&hw_cpu, &only);
}

static __always_inline __u64 node_value(__u32 index) {
    const __u64* value = bpf_map_lookup_elem(&hw_node, &index);
    return value ? *value : 0;
}

static __always_inline __u64 in_pages(__u64 bytes) { return bytes / node_value(PROBE_PAGE_BYTES); }

static __always_inline struct probe_entry* entry_of(__u32 id, enum probe_scope scope) {
    const struct probe_key key = {id, scope};
    return bpf_map_lookup_elem(&hw_cgroups, &key);
}

static __always_inline __u64 larger(__u64 one, __u64 other) { return one > other ? one : other; }
static __always_inline __u64 smaller(__u64 one, __u64 other) { return one < other ? one : other; }
static __always_inline __u64 not_negative(__s64 count) { return count > 0 ? count : 0; }

// Reading the kernel

static __always_inline void* pointer_at(const void* array, __u64 index) {
    void* pointer = NULL;
    bpf_probe_read_kernel(&pointer, sizeof pointer, array + index * sizeof pointer);
    return pointer;
}

static __always_inline __u32 id_of(struct cgroup_subsys_state* css) {
    struct kernfs_node* node = BPF_CORE_READ(css, cgroup, kn);
    if (bpf_core_field_exists(node->id)) return BPF_CORE_READ(node, id);
    return BPF_CORE_READ((struct kernfs_node___union*)node, id.id);
}

// Unlike the LRU lists, the charge includes every cgroup below.
static __always_inline __u64 charge_of(struct cgroup_subsys_state* css) {
    return not_negative(BPF_CORE_READ((struct mem_cgroup*)css, memory.usage.counter));
}

// v1's two counters do not change together, so a difference of a few pages is no swap.
static __always_inline __u64 swap_of(struct cgroup_subsys_state* css, bool v1, __u64 charged) {
    struct mem_cgroup* memcg = (struct mem_cgroup*)css;
    if (!v1) return not_negative(BPF_CORE_READ(memcg, swap.usage.counter));
    const __s64 both = BPF_CORE_READ(memcg, memsw.usage.counter);
    return not_negative(both - larger(charged, charge_of(css)));
}

#define RESIDENT(mm, kind)                             \
    not_negative(                                      \
        bpf_core_field_exists((mm)->rss_stat[0].count) \
            ? BPF_CORE_READ(mm, rss_stat[kind].count)  \
            : BPF_CORE_READ((struct mm_struct___atomic*)(mm), rss_stat.count[kind].counter))

static __always_inline struct task_struct* current_task(void) {
    return (struct task_struct*)bpf_get_current_task();
}

#define ARRAY_IN(node, field)             \
    (bpf_core_field_exists((node)->field) \
         ? (void*)(node)->field           \
         : (void*)((struct mem_cgroup_per_node___nested*)(node))->field)

// Adds one NUMA node's lists of the cgroup that the walk is at. These counts are exact but for a
// small batch on each CPU, where memory.stat can be seconds old.
__noinline int add_lists(__u32 numa_node) {
    struct cpu_state* cpu = this_cpu();
    const __u64 zones = bpf_core_enum_value(enum zone_type, __MAX_NR_ZONES);
    if (!cpu || zones > MOST_ZONES) return 0;
    struct mem_cgroup_per_node* node =
        pointer_at(((struct mem_cgroup*)cpu->at)->nodeinfo, numa_node);
    if (!node) return 0;

    __s64* counts = cpu->counts;
    struct lists found = {};
    bpf_probe_read_kernel(counts, zones * NR_LRU_LISTS * sizeof *counts,
                          ARRAY_IN(node, lru_zone_size));
    for (__u64 zone = 0; zone < zones; ++zone, counts += NR_LRU_LISTS) {
        found.held += counts[LRU_INACTIVE_ANON] + counts[LRU_ACTIVE_ANON] + counts[LRU_UNEVICTABLE];
        found.unevictable += counts[LRU_UNEVICTABLE];
        found.file += counts[LRU_INACTIVE_FILE] + counts[LRU_ACTIVE_FILE];
    }

    // While MGLRU is on, evictable pages are counted here instead.
    if (bpf_core_field_exists(node->lruvec.lrugen)) {
        counts = cpu->counts;
        bpf_probe_read_kernel(counts, MAX_NR_GENS * ANON_AND_FILE * zones * sizeof *counts,
                              ARRAY_IN(node, lruvec.lrugen.nr_pages));
        for (__u64 generation = 0; generation < MAX_NR_GENS; ++generation) {
            for (__u64 zone = 0; zone < zones; ++zone) {
                found.held += counts[zone];
                found.file += counts[zones + zone];
            }
            counts += ANON_AND_FILE * zones;
        }
    }
    cpu->sums.held += found.held;
    cpu->sums.unevictable += found.unevictable;
    cpu->sums.file += found.file;
    return 0;
}

// Keeping the peaks

// Takes the CPU's `reading` into an entry's peaks.
__noinline int keep_peaks(__u32 id, __u32 scope) {
    const struct probe_key key = {id, scope};
    struct cpu_state* cpu = this_cpu();
    struct probe_entry* entry = bpf_map_lookup_elem(&hw_cgroups, &key);
    if (!cpu || !entry) return 0;

    const struct probe_peaks* now = &cpu->reading;
    struct probe_peaks* kept = &entry->peaks;
    const __u64* collected = bpf_map_lookup_elem(&hw_collected, &key);
    const __u64 process = id == cpu->own.id || id == cpu->step.id ? cpu->process_size : 0;
    entry->latest = now->held;

    if (collected && *collected == entry->changed_at) {
        *kept = *now;
        kept->process = process;
    } else if (now->held > kept->held || now->uncached > kept->uncached ||
               now->charged > kept->charged || process > kept->process) {
        if (now->held > kept->held) {
            kept->held = now->held;
            kept->held_at = now->held_at;
            kept->unevictable = now->unevictable;
            kept->swap = now->swap;
            kept->cache = now->cache;
        }
        kept->uncached = larger(kept->uncached, now->uncached);
        kept->charged = larger(kept->charged, now->charged);
        kept->process = larger(kept->process, process);
    } else {
        return 0;
    }
    asm volatile("" ::: "memory");  // the date is written last
    entry->changed_at = cpu->now;
    return 0;
}

// Sets the CPU's `reading` to what the walk has found since it entered this cgroup.
static __always_inline void sum_up(struct cpu_state* cpu, const struct entered* entered, bool v1) {
    const __u64 charged = smaller(entered->charged, charge_of(entered->cgroup.css));
    struct probe_peaks* reading = &cpu->reading;
    reading->swap = swap_of(entered->cgroup.css, v1, entered->charged);
    reading->held = not_negative(cpu->sums.held - entered->before.held) + reading->swap;
    reading->held_at = cpu->now;
    reading->unevictable = not_negative(cpu->sums.unevictable - entered->before.unevictable);
    reading->cache = not_negative(cpu->sums.file - entered->before.file);
    reading->uncached = not_negative(charged - reading->cache - reading->cache / 32);
    reading->charged = charged;
}

// Readings of one peak differ by this much. common/model/memory.hpp has the same rule.
static __always_inline __u64 leeway(__u64 level) { return larger(in_pages(2 << 20), level / 32); }

// A process's name, padded with zeros so that its start can be compared as a number.
union name {
    char text[16];
    __u64 start;
};

static __always_inline union name name_of(struct task_struct* task) {
    union name name = {};
    struct task_struct* leader = BPF_CORE_READ(task, group_leader);
    bpf_core_read_str(name.text, sizeof name.text, &leader->comm);
    return name;
}

#define IS_NAMED(given, text) ((given).start == (union name){text}.start)

// Keeps the current process's figures in a step's entry, and names it there if it is the largest
// yet seen at the highest level.
__noinline int note_process(__u32 scope) {
    struct cpu_state* cpu = this_cpu();
    struct probe_entry* entry = cpu ? entry_of(cpu->step.id, scope) : NULL;
    struct task_struct* task = current_task();
    struct mm_struct* mm = BPF_CORE_READ(task, mm);
    if (!cpu || !entry || !mm) return 0;

    // A task is a copy of slurmstepd until it runs its program. On v1 slurmstepd is here too, and
    // the processes that it spawns borrow its memory at first.
    const union name name = name_of(task);
    const union name owner = name_of(BPF_CORE_READ(mm, owner));
    if (IS_NAMED(name, "slurmstepd") || IS_NAMED(owner, "slurmstepd")) return 0;

    entry->address_space = larger(
        entry->address_space, larger(BPF_CORE_READ(mm, hiwater_vm), BPF_CORE_READ(mm, total_vm)));

    // Shared memory that one process has beyond all that the job holds is charged elsewhere. This
    // finds private mappings, and segments that another job filled after they were mapped.
    if (scope == PROBE_JOB) {
        const __u64 beyond = not_negative(cpu->process_size - entry->latest);
        const __u64 uncharged = smaller(RESIDENT(mm, MM_SHMEMPAGES), beyond);
        struct probe_entry* step = entry_of(cpu->step.id, PROBE_OWN);
        if (step && uncharged > leeway(entry->latest)) {
            entry->uncharged_shared = larger(entry->uncharged_shared, uncharged);
            step->uncharged_shared = larger(step->uncharged_shared, uncharged);
        }
    }

    const __u64 files = RESIDENT(mm, MM_FILEPAGES);
    entry->mapped_files = larger(entry->mapped_files, files);
    entry->locked_files = larger(entry->locked_files, smaller(files, BPF_CORE_READ(mm, locked_vm)));

    struct probe_process* largest = &entry->largest;
    const __u64 level = entry->latest;
    const bool higher = level > largest->held + leeway(level);
    const bool as_high = level + leeway(level) >= largest->held;
    if (!higher && !(as_high && cpu->process_size > largest->size)) return 0;

    largest->held = higher ? level : larger(level, largest->held);
    largest->size = cpu->process_size;
    largest->pid = bpf_get_current_pid_tgid() >> 32;
    __builtin_memcpy(largest->name, name.text, sizeof name.text);

    const __u64 start = BPF_CORE_READ(mm, arg_start);
    __u64 length = smaller(BPF_CORE_READ(mm, arg_end) - start, sizeof largest->command - 1);
    asm volatile("" : "+r"(length));  // so that the verifier sees the bound below
    length &= sizeof largest->command - 1;
    const bool read = bpf_probe_read_user(largest->command, length, (void*)start) == 0;
    largest->command_length = read ? length : 0;
    return 0;
}

// Copies the arguments and the environment of an exiting runtime. common/kernel/runtime.cpp has the
// same names, and decides whether it sized its heap by the memory limit.
__noinline int note_runtime(void) {
    struct cpu_state* cpu = this_cpu();
    struct task_struct* task = current_task();
    const __u64 ids = bpf_get_current_pid_tgid();
    if (!cpu || ids >> 32 != (__u32)ids) return 0;
    const union name name = name_of(task);
    if (!IS_NAMED(name, "java") && !IS_NAMED(name, "node") && !IS_NAMED(name, "dotnet")) return 0;

    struct probe_entry* entry = entry_of(cpu->step.id, PROBE_OWN);
    struct mm_struct* mm = BPF_CORE_READ(task, mm);
    if (!entry || !mm) return 0;
    const __u32 number = entry->runtimes_ended;
    const __u32 slot = probe_runtime_slot(cpu->step.id, number);
    struct probe_runtime* copy = bpf_map_lookup_elem(&hw_runtimes, &slot);
    if (!copy) return 0;

    const __u64 start = BPF_CORE_READ(mm, arg_start);
    __u64 length = smaller(BPF_CORE_READ(mm, env_end) - start, sizeof copy->text - 1);
    asm volatile("" : "+r"(length));  // so that the verifier sees the bound below
    length &= sizeof copy->text - 1;
    copy->cgroup = cpu->step.id;
    copy->number = number;
    copy->length = bpf_probe_read_user(copy->text, length, (void*)start) == 0 ? length : 0;
    copy->arguments_length = BPF_CORE_READ(mm, arg_end) - start;
    __builtin_memcpy(copy->name, name.text, sizeof name.text);
    asm volatile("" ::: "memory");  // the count is written last
    entry->runtimes_ended = number + 1;
    return 0;
}

// Walking a tree of cgroups. Dying ones are in it too, with the tmpfs files that they left.

#define SIBLING_OFFSET(css) __builtin_preserve_field_info((css)->sibling, BPF_FIELD_BYTE_OFFSET)

// Both take the walk one move on. They return true if it is over.
static __always_inline bool enter(struct cpu_state* cpu) {
    struct cgroup_subsys_state* css = cpu->at;
    const struct entered entered = {{css, id_of(css)}, cpu->sums, charge_of(css)};
    const struct probe_entry* entry = entry_of(entered.cgroup.id, PROBE_OWN);
    if (entry && entry->role == PROBE_TASK) cpu->in_task = entered;
    if (entry && entry->role == PROBE_STEP) {
        cpu->in_step = entered;
        const __u64 count = cpu->step_count;
        if (count < MOST_STEPS && entered.cgroup.id != cpu->step.id) {
            cpu->steps[count & (MOST_STEPS - 1)] = entered.cgroup.id;
            cpu->step_count = count + 1;
        }
    }

    cpu->leaving = true;
    if (entered.charged == 0) return false;
    for (__u32 node = 0; node < MOST_NUMA_NODES && node < cpu->numa_nodes; ++node) add_lists(node);

    void* first = BPF_CORE_READ(css, children.next);
    if (first && first != &css->children) {
        cpu->at = first - SIBLING_OFFSET(css);
        cpu->leaving = false;
    }
    return false;
}

static __always_inline bool leave(struct cpu_state* cpu) {
    struct cgroup_subsys_state* css = cpu->at;
    struct entered* watched = css == cpu->in_task.cgroup.css   ? &cpu->in_task
                              : css == cpu->in_step.cgroup.css ? &cpu->in_step
                                                               : NULL;
    const struct probe_entry* entry = watched ? entry_of(watched->cgroup.id, PROBE_OWN) : NULL;
    if (watched && entry) {
        sum_up(cpu, watched, entry->is_v1);
        keep_peaks(watched->cgroup.id, PROBE_OWN);
    }
    if (css == cpu->root) return true;

    struct cgroup_subsys_state* parent = BPF_CORE_READ(css, parent);
    void* next = BPF_CORE_READ(css, sibling.next);
    cpu->leaving = !next || next == &parent->children;
    cpu->at = cpu->leaving ? parent : next - SIBLING_OFFSET(css);
    return false;
}

__noinline int move_once(void) {
    struct cpu_state* cpu = this_cpu();
    return !cpu || (cpu->leaving ? leave(cpu) : enter(cpu));
}

__noinline int move_some(void) {
    for (int move = 0; move < MOVES; ++move) {
        if (move_once()) return true;
    }
    return false;
}

// Reads `root` and all below it, and keeps the peaks of the watched ones. Returns whether it got
// through them all.
__noinline int walk(__u64 root) {
    struct cpu_state* cpu = this_cpu();
    if (!cpu) return false;
    cpu->root = cpu->at = (struct cgroup_subsys_state*)root;
    cpu->leaving = false;
    cpu->sums = (struct lists){};
    cpu->in_step.cgroup.css = cpu->in_task.cgroup.css = NULL;
    cpu->step_count = 0;
    cpu->numa_nodes = node_value(PROBE_NUMA_NODES);
    for (int round = 0; round < MOVES; ++round) {
        if (move_some()) return true;
    }
    return false;
}

__noinline int read_job(void) {
    struct cpu_state* cpu = this_cpu();
    struct probe_entry* entry = cpu ? entry_of(cpu->step.id, PROBE_JOB) : NULL;
    if (!cpu || !entry) return 0;

    const struct entered job = {{cpu->job, 0}, {}, charge_of(cpu->job)};
    if (!walk((__u64)cpu->job)) {
        entry->too_many_cgroups = true;
        return 0;
    }
    sum_up(cpu, &job, entry->is_v1);
    keep_peaks(cpu->step.id, PROBE_JOB);
    for (__u32 step = 0; step < MOST_STEPS && step < cpu->step_count; ++step) {
        keep_peaks(cpu->steps[step], PROBE_JOB);
    }
    return 0;
}

// Deciding whether to read

// Finds the watched cgroups above a process's own.
__noinline int find_step(__u64 own) {
    struct cpu_state* cpu = this_cpu();
    if (!cpu) return 0;
    cpu->own = cpu->step = (struct cgroup_ref){};

    struct cgroup_subsys_state* css = (struct cgroup_subsys_state*)own;
    for (int level = 0; css && level < MOST_LEVELS; ++level, css = BPF_CORE_READ(css, parent)) {
        const struct cgroup_ref cgroup = {css, id_of(css)};
        const struct probe_entry* entry = entry_of(cgroup.id, PROBE_OWN);
        if (!entry) continue;
        if (!cpu->own.css) cpu->own = cgroup;
        if (entry->role != PROBE_STEP) continue;

        cpu->step = cgroup;
        css = BPF_CORE_READ(css, parent);
        cpu->job = entry->levels_below_job > 1 ? BPF_CORE_READ(css, parent) : css;
        break;
    }
    return 0;
}

static __always_inline bool is_in_a_step(struct cpu_state* cpu) {
    struct css_set* cgroups = BPF_CORE_READ(current_task(), cgroups);
    struct cgroup_subsys_state* css =
        pointer_at(cgroups->subsys, bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
    const __u64 serial = BPF_CORE_READ(css, serial_nr);
    const __u64 generation = node_value(PROBE_GENERATION);
    if (serial != cpu->serial || generation != cpu->generation) {
        cpu->serial = serial;
        cpu->generation = generation;
        find_step((__u64)css);
    }
    return cpu->step.css != NULL;
}

// How far a charge may grow unread: 0.4%, or 512 KiB.
static __always_inline __u64 ceiling_over(__u64 charged) {
    return charged + larger(in_pages(512 << 10), charged / 256);
}

// The pause after a walk, which gives walks 0.5% of one CPU. The pause is also how long memory that
// replaces cache can grow unread, so up to 2% is spent on keeping it within 10 ms.
static __always_inline __u64 pause_after(__u64 walk_time) {
    return larger(smaller(200 * walk_time, 10 * 1000 * 1000), 50 * walk_time);
}

// A walk takes a microsecond or so for each task, which is too long for every release. But a new
// peak needs growth, and growth shows in the charge unless cache makes way for it. So a release is
// read only if the charge has risen since the last reading, or that reading is no longer recent.
static __always_inline void read_if_due(struct cpu_state* cpu, bool process_ends) {
    struct probe_entry* job = entry_of(cpu->step.id, PROBE_JOB);
    struct probe_entry* own = entry_of(cpu->own.id, PROBE_OWN);
    if (!job || !own) return;

    const __u64 now = bpf_ktime_get_ns();
    const __u64 job_charge = charge_of(cpu->job);
    const __u64 own_charge = charge_of(cpu->own.css);
    const bool job_is_due = now >= job->due_at || job_charge > job->ceiling;

    // A task's ceiling holds only until the next reading of the job, which its `due_at` dates.
    const bool own_is_due = own->due_at != job->due_at || own_charge > own->ceiling;
    if (!job_is_due && !own_is_due && !process_ends) return;

    struct mm_struct* mm = BPF_CORE_READ(current_task(), mm);
    cpu->process_size = mm ? RESIDENT(mm, MM_ANONPAGES) + RESIDENT(mm, MM_SHMEMPAGES) : 0;
    cpu->now = now;
    if (job_is_due) {
        job->due_at = now + 1000 * 1000;  // so that other CPUs do not walk it at the same time
        job->ceiling = ceiling_over(job_charge);
        read_job();
        job->due_at = now + pause_after(bpf_ktime_get_ns() - now);
    } else if (own_is_due) {
        walk((__u64)cpu->own.css);
    }
    if (job_is_due || own_is_due) {
        own->due_at = job->due_at;
        own->ceiling = ceiling_over(own_charge);
    }
    note_process(PROBE_OWN);
    note_process(PROBE_JOB);
}

// Where the kernel can preempt us, another process on this CPU must leave its state alone.
static __always_inline struct cpu_state* claim_cpu(void) {
    struct cpu_state* cpu = this_cpu();
    if (!cpu || cpu->busy) return NULL;
    *(volatile bool*)&cpu->busy = true;
    return cpu;
}

__noinline int before_release(int process_ends) {
    struct cpu_state* cpu = claim_cpu();
    if (!cpu) return 0;
    if (is_in_a_step(cpu)) read_if_due(cpu, process_ends);
    cpu->busy = false;
    return 0;
}

__noinline int before_exit(void) {
    struct cpu_state* cpu = claim_cpu();
    if (!cpu) return 0;
    if (is_in_a_step(cpu)) note_runtime();
    cpu->busy = false;
    return before_release(true);
}

static __always_inline void add_lazily_freed(__u32 id, enum probe_scope scope, __u64 pages) {
    struct probe_entry* entry = entry_of(id, scope);
    if (entry) __sync_fetch_and_add(&entry->lazily_freed, pages);
}

__noinline int before_lazy_free(__u64 start, __u64 end) {
    struct cpu_state* cpu = claim_cpu();
    if (!cpu) return 0;
    if (is_in_a_step(cpu)) {
        const __u64 pages = in_pages(end - start);
        add_lazily_freed(cpu->step.id, PROBE_OWN, pages);
        add_lazily_freed(cpu->step.id, PROBE_JOB, pages);
        if (cpu->own.id != cpu->step.id) add_lazily_freed(cpu->own.id, PROBE_OWN, pages);
    }
    cpu->busy = false;
    return 0;
}

// Files and shared memory that a job uses, whoever is charged for them
//
// A file is cut into blocks, and one byte of each block stands for all of it. A read that covers
// none of those bytes is let pass at once. Each file has them in another place, so that many small
// files add up to the right size.

static __always_inline __u64 mixed(__u64 hash, __u64 more) {
    hash = (hash ^ more) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 32);
}

// Blocks are 512 KiB, and from 64 MiB on they double in size whenever the offset does.
static __always_inline __u64 block_size_at(__u64 offset) {
    __u64 mask = (offset >> 7) | ((512 << 10) - 1);
    for (int shift = 1; shift < 64; shift *= 2) mask |= mask >> shift;
    return mask + 1;
}

// The xarray marks its own entries, nodes and siblings alike, with these low bits.
static __always_inline bool is_internal(__u64 entry) { return (entry & 3) == 2; }

// The page that holds this byte of a file. Zero for a hole, or a page that is in swap.
static __always_inline __u64 page_at(__u64 inode, __u64 offset) {
    struct address_space* mapping = BPF_CORE_READ((struct inode*)inode, i_mapping);
    if (!bpf_core_field_exists(mapping->i_pages.xa_head)) return 0;
    __u64 entry = (__u64)BPF_CORE_READ(mapping, i_pages.xa_head);
    __u64 index = in_pages(offset);
    if (!is_internal(entry) && index > 0) return 0;

    for (int level = 0; level < 6 && is_internal(entry); ++level) {
        struct xa_node* node = (struct xa_node*)(entry - 2);
        const __u64 shift = BPF_CORE_READ(node, shift) & 63;
        if (index >> shift >= XA_CHUNK_SIZE) return 0;
        entry = (__u64)pointer_at(node->slots, index >> shift);
        if (is_internal(entry) && entry < 4 * XA_CHUNK_SIZE) {
            entry = (__u64)pointer_at(node->slots, entry >> 2);
        }
        index &= (1ULL << shift) - 1;
    }
    return entry & 3 ? 0 : entry;
}

__noinline int is_within_job(__u64 cgroup) {
    struct cpu_state* cpu = this_cpu();
    struct cgroup_subsys_state* css = (struct cgroup_subsys_state*)cgroup;
    for (int level = 0; cpu && css && level < MOST_LEVELS + 2; ++level) {
        if (css == cpu->job) return true;
        css = BPF_CORE_READ(css, parent);
    }
    return false;
}

__noinline int is_charged_elsewhere(__u64 address) {
    struct folio* folio = (struct folio*)address;
    struct page* page = (struct page*)address;
    __u64 owner = 0;
    if (bpf_core_field_exists(folio->memcg_data)) {
        owner = BPF_CORE_READ(folio, memcg_data);
    } else if (bpf_core_field_exists(page->memcg_data)) {
        owner = BPF_CORE_READ(page, memcg_data);
    } else if (bpf_core_field_exists(page->mem_cgroup)) {
        owner = (__u64)BPF_CORE_READ(page, mem_cgroup);
    }
    owner &= ~7ULL;  // flags
    if (!address || !owner || is_within_job(owner)) return false;

    // A kernel that hands a dead cgroup's pages to its parent points to the owner indirectly.
    struct obj_cgroup* indirect = (struct obj_cgroup*)owner;
    return !bpf_core_field_exists(indirect->memcg) ||
           !is_within_job((__u64)BPF_CORE_READ(indirect, memcg));
}

static __always_inline __u64* counter_for(__u64 key) {
    const __u64 zero = 0;
    __u64* counter = bpf_map_lookup_elem(&hw_uses, &key);
    if (counter) return counter;
    bpf_map_update_elem(&hw_uses, &key, &zero, BPF_NOEXIST);
    return bpf_map_lookup_elem(&hw_uses, &key);
}

// Counts one use of a block by the step or by the job. Shared memory adds to their total at its
// first use, and a file on disk once it has been read over and over.
__noinline int count_use(__u32 scope, __u64 block, __u64 size) {
    struct cpu_state* cpu = this_cpu();
    struct probe_entry* entry = cpu ? entry_of(cpu->step.id, scope) : NULL;
    if (!cpu || !entry) return 0;
    struct cgroup_subsys_state* user = scope == PROBE_JOB ? cpu->job : cpu->step.css;
    const bool in_tmpfs = cpu->range.in_tmpfs;
    const __u64 total_key = mixed(mixed(0, BPF_CORE_READ(user, serial_nr)), in_tmpfs);

    const __u64 enough = in_tmpfs ? 1 : REREAD;
    __u64* uses = counter_for(mixed(mixed(total_key, cpu->range.name), block));
    if (!uses || *uses >= enough || ++*uses < enough) return 0;

    // The job's total is in the map because all its steps add to it.
    __u64* total = counter_for(total_key);
    if (!total) return 0;
    __sync_fetch_and_add(total, in_pages(size));
    if (in_tmpfs) entry->uncharged_shared = larger(entry->uncharged_shared, *total);
    if (!in_tmpfs) entry->reread_files = larger(entry->reread_files, *total);
    return 0;
}

// Takes the first block off the CPU's `range`. Returns true once none is left.
__noinline int use_next_block(void) {
    struct cpu_state* cpu = this_cpu();
    if (!cpu || cpu->range.at >= cpu->range.end) return true;
    struct file_range* range = &cpu->range;
    const __u64 size = block_size_at(range->at);
    const __u64 block = range->at & ~(size - 1);
    const __u64 byte = block + (range->phase & (size - 1));
    const bool covered = byte >= range->at && byte < range->end;
    range->at = block + size;
    if (covered && (!range->in_tmpfs || is_charged_elsewhere(page_at(range->inode, byte)))) {
        count_use(PROBE_OWN, block, size);
        count_use(PROBE_JOB, block, size);
    }
    return false;
}

__noinline int use_blocks(void) {
    for (int block = 0; block < MOST_BLOCKS; ++block) {
        if (use_next_block()) break;
    }
    return 0;
}

static __always_inline bool is_worth_a_look(__u64 inode_number, __u64 at, __u64 length) {
    return ((mixed(0, inode_number) - at) & (block_size_at(at) - 1)) < length;
}

__noinline int before_use(__u64 address, __u64 at, __u64 length, int in_tmpfs) {
    struct inode* inode = (struct inode*)address;
    struct cpu_state* cpu = claim_cpu();
    if (!cpu) return 0;
    if (is_in_a_step(cpu) && (!in_tmpfs || BPF_CORE_READ(inode, i_mapping, nrpages) > 0)) {
        const __u64 phase = mixed(0, BPF_CORE_READ(inode, i_ino));
        const __u64 name = mixed(mixed(phase, (__u64)BPF_CORE_READ(inode, i_sb)),
                                 BPF_CORE_READ(inode, i_generation));
        const __u64 end = smaller(at + length, BPF_CORE_READ(inode, i_size));
        cpu->range = (struct file_range){address, at, end, name, phase, in_tmpfs};
        use_blocks();
    }
    cpu->busy = false;
    return 0;
}

static __always_inline __u64 inode_of(__u64 file) {
    return (__u64)BPF_CORE_READ((struct file*)file, f_inode);
}

// Under fentry a function's arguments can be followed directly, which is several times as fast.
#define FIELD(pointer, field) (fentry ? (pointer)->field : BPF_CORE_READ(pointer, field))

// This runs at every read on the node.
static __always_inline int before_read(const __u64* arguments, bool fentry, bool in_tmpfs) {
    struct kiocb* request = (struct kiocb*)arguments[0];
    struct iov_iter* buffer = (struct iov_iter*)arguments[1];
    struct file* file = FIELD(request, ki_filp);
    struct inode* inode = FIELD(file, f_inode);
    const __u64 at = FIELD(request, ki_pos);
    const __u64 length = FIELD(buffer, count);
    if (!is_worth_a_look(FIELD(inode, i_ino), at, length)) return 0;

    // Old kernels ask for the whole rest of the file at each call of a splice or a sendfile.
    if (bpf_core_field_exists(buffer->type) && (BPF_CORE_READ(buffer, type) & ITER_PIPE_BITS)) {
        return 0;
    }
    return before_use(inode_of((__u64)file), at, length, in_tmpfs);
}

static __always_inline int before_splice(const __u64* arguments, bool in_tmpfs) {
    return before_use(inode_of(arguments[0]), (__u64)pointer_at((void*)arguments[1], 0),
                      arguments[3], in_tmpfs);
}

// All of a shared mapping counts, touched or not: the job that comes first has to fill it all.
// Private ones are left out, since on a node without a disk every library is one.
static __always_inline int before_mapping(const __u64* arguments) {
    struct vm_area_struct* area = (struct vm_area_struct*)arguments[1];
    if (!(BPF_CORE_READ(area, vm_flags) & VM_MAYSHARE)) return 0;
    return before_use(inode_of(arguments[0]),
                      BPF_CORE_READ(area, vm_pgoff) * node_value(PROBE_PAGE_BYTES),
                      BPF_CORE_READ(area, vm_end) - BPF_CORE_READ(area, vm_start), true);
}

// The same, on kernels that have shmem_mmap_prepare in place of shmem_mmap.
static __always_inline int before_preparing(struct vm_area_desc* area) {
    struct vm_area_desc___word* older = (void*)area;
    __u64 flags = 0;
    if (bpf_core_field_exists(area->vma_flags)) {
        bpf_core_read(&flags, sizeof flags, &area->vma_flags);
    } else if (bpf_core_field_exists(older->vm_flags)) {
        flags = BPF_CORE_READ(older, vm_flags);
    }
    if (!bpf_core_field_exists(area->start) || !(flags & VM_MAYSHARE)) return 0;
    return before_use(inode_of((__u64)BPF_CORE_READ(area, file)),
                      BPF_CORE_READ(area, pgoff) * node_value(PROBE_PAGE_BYTES),
                      BPF_CORE_READ(area, end) - BPF_CORE_READ(area, start), true);
}

// The maps forget a cgroup when it is removed, even if its slurmstepd was killed.
static __always_inline int forget(__u64 css) {
    const __u32 id = id_of((struct cgroup_subsys_state*)css);
    for (__u32 scope = PROBE_OWN; scope <= PROBE_JOB; ++scope) {
        const struct probe_key key = {id, scope};
        bpf_map_delete_elem(&hw_cgroups, &key);
        bpf_map_delete_elem(&hw_collected, &key);
    }
    return 0;
}

// The hooks. Each exists for fentry and as a kprobe, and the loader takes the kind that works. It
// leaves out the functions that this kernel does not have, unless their hook is REQUIRED.

#define HOOK(prefix, function, call)                                                              \
    SEC("fentry/" #function) int prefix##function(const __u64* arguments) {                       \
        const bool fentry = true;                                                                 \
        (void)fentry;                                                                             \
        return call;                                                                              \
    }                                                                                             \
    SEC("kprobe/" #function) int prefix##function##_k(struct pt_regs* regs) {                     \
        const __u64 arguments[] = {PT_REGS_PARM1(regs), PT_REGS_PARM2(regs), PT_REGS_PARM3(regs), \
                                   PT_REGS_PARM4(regs)};                                          \
        const bool fentry = false;                                                                \
        (void)arguments, (void)fentry;                                                            \
        return call;                                                                              \
    }
#define REQUIRED(function, call) HOOK(hw_, function, call)
#define OPTIONAL(function, call) HOOK(hwo_, function, call)

// munmap, brk, mremap and madvise
REQUIRED(tlb_gather_mmu, before_release(false))
OPTIONAL(tlb_gather_mmu_vma, before_release(false))

// exit and exec. The first two come while the process's arguments can still be read.
REQUIRED(do_exit, before_exit())
OPTIONAL(begin_new_exec, before_release(true))
OPTIONAL(tlb_gather_mmu_fullmm, before_release(false))

// tmpfs, memfd and System V segments
REQUIRED(shmem_undo_range, before_release(false))

// munlock, which turns a locked file into cache
OPTIONAL(mlock_fixup, before_release(false))
OPTIONAL(munlock_vma_pages_range, before_release(false))

// An OOM victim's memory can be taken by a kernel thread, which is in no job.
OPTIONAL(out_of_memory, before_release(false))

// Reads through the page cache. The second is only for kernels before 5.12, which lack the first.
OPTIONAL(filemap_read, before_read(arguments, fentry, false))
OPTIONAL(generic_file_read_iter, before_read(arguments, fentry, false))
OPTIONAL(filemap_splice_read, before_splice(arguments, false))

// Reads and mappings of tmpfs files, POSIX shared memory and System V segments
OPTIONAL(shmem_file_read_iter, before_read(arguments, fentry, true))
OPTIONAL(shmem_file_splice_read, before_splice(arguments, true))
OPTIONAL(shmem_mmap, before_mapping(arguments))
OPTIONAL(shmem_mmap_prepare, before_preparing((struct vm_area_desc*)arguments[0]))

OPTIONAL(madvise_free_pte_range, before_lazy_free(arguments[1], arguments[2]))
REQUIRED(mem_cgroup_css_offline, forget(arguments[0]))
