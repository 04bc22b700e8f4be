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

// Most kernels' BTF describes an array of several dimensions as having one.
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

// A kernel built with a recent pahole keeps the dimensions. Only typedefs make clang keep them too.
typedef long counts_1d[1];
typedef counts_1d counts_2d[1];

struct mem_cgroup_per_node___nested {
    struct {
        struct {
            counts_2d nr_pages[1];
        } lrugen;
    } lruvec;
    counts_1d lru_zone_size[1];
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
    unsigned long env_end;
    unsigned long locked_vm;
    unsigned long total_vm;
    unsigned long hiwater_vm;
    struct task_struct* owner;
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

struct xarray {
    void* xa_head;
};

struct xa_node {
    unsigned char shift;
    void* slots[1];
};

struct address_space {
    struct xarray i_pages;
    unsigned long nrpages;
};

struct inode {
    void* i_sb;
    struct address_space* i_mapping;
    unsigned long i_ino;
    __s64 i_size;
    __u32 i_generation;
};

struct file {
    struct inode* f_inode;
};

struct kiocb {
    struct file* ki_filp;
    __s64 ki_pos;
};

struct iov_iter {
    unsigned int type;  // before Linux 5.14
    unsigned long count;
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
};

// An area that is about to be mapped.
struct vm_area_desc {
    struct file* file;
    unsigned long start;
    unsigned long end;
    unsigned long pgoff;
    struct {
        unsigned long first_word;
    } vma_flags;
};

// Before its flags became a bitmap.
struct vm_area_desc___word {
    unsigned long vm_flags;
};

struct folio {
    unsigned long memcg_data;
};

struct page {
    unsigned long memcg_data;  // from Linux 5.11
    void* mem_cgroup;          // before
};

struct obj_cgroup {
    struct mem_cgroup* memcg;
};

#pragma clang attribute pop

enum cgroup_subsys_id { memory_cgrp_id };
enum zone_type { __MAX_NR_ZONES };

// These have had the same numbers in every kernel that has BTF.
enum { LRU_INACTIVE_ANON, LRU_ACTIVE_ANON, LRU_INACTIVE_FILE, LRU_ACTIVE_FILE, LRU_UNEVICTABLE };
enum { NR_LRU_LISTS = 5, MAX_NR_GENS = 4, ANON_AND_FILE = 2 };
enum { MM_FILEPAGES = 0, MM_ANONPAGES = 1, MM_SHMEMPAGES = 3 };
enum { VM_MAYSHARE = 0x80, XA_CHUNK_SIZE = 64 };

// ITER_PIPE has been each of these bits, and ITER_IOVEC neither.
enum { ITER_PIPE_BITS = 8 | 32 };
