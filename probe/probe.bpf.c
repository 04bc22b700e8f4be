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
    bpf_probe_read_kernel(counts, zones * NR_LRU_LISTS * sizeof *counts, node->lru_zone_size);
    for (__u64 zone = 0; zone < zones; ++zone, counts += NR_LRU_LISTS) {
        found.held += counts[LRU_INACTIVE_ANON] + counts[LRU_ACTIVE_ANON] + counts[LRU_UNEVICTABLE];
        found.unevictable += counts[LRU_UNEVICTABLE];
        found.file += counts[LRU_INACTIVE_FILE] + counts[LRU_ACTIVE_FILE];
    }

    // While MGLRU is on, evictable pages are counted here instead.
    if (bpf_core_field_exists(node->lruvec.lrugen)) {
        counts = cpu->counts;
        bpf_probe_read_kernel(counts, MAX_NR_GENS * ANON_AND_FILE * zones * sizeof *counts,
                              node->lruvec.lrugen.nr_pages);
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

// Names the current process in a step's entry, if it is the largest yet seen at the highest level.
__noinline int note_process(__u32 scope) {
    struct cpu_state* cpu = this_cpu();
    struct probe_entry* entry = cpu ? entry_of(cpu->step.id, scope) : NULL;
    struct task_struct* task = current_task();
    struct mm_struct* mm = BPF_CORE_READ(task, mm);
    if (!cpu || !entry || !mm) return 0;

    // A task is a copy of slurmstepd until it runs its program, and on v1 slurmstepd is here too.
    union {
        char text[16];
        __u64 start;
    } name = {};
    const union {
        char text[8];
        __u64 start;
    } stepd = {{'s', 'l', 'u', 'r', 'm', 's', 't', 'e'}};
    struct task_struct* leader = BPF_CORE_READ(task, group_leader);
    bpf_core_read(name.text, sizeof name.text, &leader->comm);
    if (name.start == stepd.start) return 0;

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

#define HOOK(prefix, function, call)                                                               \
    SEC("fentry/" #function) int prefix##function(const __u64* arguments) { return call; }         \
    SEC("kprobe/" #function) int prefix##function##_k(struct pt_regs* regs) {                      \
        const __u64 arguments[] = {PT_REGS_PARM1(regs), PT_REGS_PARM2(regs), PT_REGS_PARM3(regs)}; \
        (void)arguments;                                                                           \
        return call;                                                                               \
    }
#define REQUIRED(function, call) HOOK(hw_, function, call)
#define OPTIONAL(function, call) HOOK(hwo_, function, call)

// munmap, brk, mremap and madvise
REQUIRED(tlb_gather_mmu, before_release(false))
OPTIONAL(tlb_gather_mmu_vma, before_release(false))

// exit and exec. The first two come while the process's arguments can still be read.
REQUIRED(do_exit, before_release(true))
OPTIONAL(begin_new_exec, before_release(true))
OPTIONAL(tlb_gather_mmu_fullmm, before_release(false))

// tmpfs, memfd and System V segments
REQUIRED(shmem_undo_range, before_release(false))

// munlock, which turns a locked file into cache
OPTIONAL(mlock_fixup, before_release(false))
OPTIONAL(munlock_vma_pages_range, before_release(false))

// An OOM victim's memory can be taken by a kernel thread, which is in no job.
OPTIONAL(out_of_memory, before_release(false))

OPTIONAL(madvise_free_pte_range, before_lazy_free(arguments[1], arguments[2]))
REQUIRED(mem_cgroup_css_offline, forget(arguments[0]))
