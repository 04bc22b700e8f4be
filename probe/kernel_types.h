// The few fields of the kernel's structures that the probe reads. libbpf finds each by its name in
// the running kernel's BTF, so neither order nor size matters here. A name that ends in "___" and a
// word is another shape of the same structure.
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    __s64 counter;
} atomic_long_t;

struct list_head {
    struct list_head* next;
};

struct kernfs_node {
    __u64 id;
};

// Before Linux 5.5.
struct kernfs_node___union {
    union {
        __u64 id;
    } id;
};

struct cgroup {
    struct kernfs_node* kn;
};

struct cgroup_subsys_state {
    struct cgroup* cgroup;
    struct cgroup_subsys_state* parent;
    struct list_head sibling;
    struct list_head children;
    __u64 serial_nr;
};

struct css_set {
    struct cgroup_subsys_state* subsys[1];
};

struct page_counter {
    atomic_long_t usage;
};

// BTF describes arrays of several dimensions as having one.
struct lru_gen_folio {
    long nr_pages[1];  // [generation][anonymous or file][zone]
};

struct lruvec {
    struct lru_gen_folio lrugen;  // only with MGLRU
};

struct mem_cgroup_per_node {
    struct lruvec lruvec;
    unsigned long lru_zone_size[1];  // [zone][list]
};

// It begins with its cgroup_subsys_state.
struct mem_cgroup {
    struct page_counter memory;
    struct page_counter swap;   // v2
    struct page_counter memsw;  // v1: memory and swap
    struct mem_cgroup_per_node* nodeinfo[0];
};

struct percpu_counter {
    __s64 count;
};

struct mm_struct {
    unsigned long arg_start;
    unsigned long arg_end;
    unsigned long locked_vm;
    struct percpu_counter rss_stat[4];
};

struct mm_rss_stat {
    atomic_long_t count[4];
};

// Before Linux 6.2.
struct mm_struct___atomic {
    struct mm_rss_stat rss_stat;
};

struct task_struct {
    struct css_set* cgroups;
    struct task_struct* group_leader;
    struct mm_struct* mm;
    char comm[16];
};

#pragma clang attribute pop

enum cgroup_subsys_id { memory_cgrp_id };
enum zone_type { __MAX_NR_ZONES };

// These have had the same numbers in every kernel that has BTF.
enum { LRU_INACTIVE_ANON, LRU_ACTIVE_ANON, LRU_INACTIVE_FILE, LRU_ACTIVE_FILE, LRU_UNEVICTABLE };
enum { NR_LRU_LISTS = 5, MAX_NR_GENS = 4, ANON_AND_FILE = 2 };
enum { MM_FILEPAGES = 0, MM_ANONPAGES = 1, MM_SHMEMPAGES = 3 };
