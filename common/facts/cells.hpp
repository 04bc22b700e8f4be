// The measurements that a step leaves in Slurm's accounting, in the Out half of TRES that have no
// other use for it. Slurm keeps the maximum, the minimum and the total of each over the step's
// nodes. cells.md has the table of cells.
//
// Rows stay in slurmdbd for years, so every layout that was released must go on being read.
#pragma once

#include "common/facts/run.hpp"

namespace highwater {

struct OutCells {
    std::optional<std::uint64_t> max;
    std::optional<std::uint64_t> min;
    std::optional<std::uint64_t> total;
};

struct OutTres {
    // Every cluster has these.
    OutCells pages;
    OutCells node;
    OutCells vmem;

    // These are there only if AccountingStorageTRES lists them.
    OutCells mem_node;
    OutCells mem_high;
    OutCells mem_low;
    OutCells mem_pss;
    OutCells gpu_memory;       // gres/gpumem
    OutCells gpu_utilization;  // gres/gpuutil
};

// The node that needed the most of its own share, in a job that asked by CPU or GPU.
struct FullestNode {
    Bytes need;
    std::uint64_t units = 0;
};

struct GpuCells {
    std::optional<Bytes> peak;  // the job's, on its fullest card, while the step ran
    std::optional<GpuPeakKind> peak_kind;
    std::optional<Bytes> smallest_card;
    std::optional<std::uint64_t> used_cards;  // by the job while the step ran, on all its nodes
    std::optional<Milliseconds> busy;         // for this step alone, added up over its cards
    bool is_host_memory = false;
};

// What the cells of one step say.
struct StepCells {
    std::optional<Measurer> measurer;
    std::optional<std::uint64_t> reporting_nodes;  // those whose last reading came in time

    std::optional<Footprint> node;  // the job's, while the step ran
    std::optional<Footprint> unit;  // for each unit of `own_option` or, without one, the job's
    std::optional<FullestNode> fullest;
    std::optional<Bytes> mapped_files;
    std::optional<Bytes> address_space;
    std::optional<Bytes> cache_shortfall;
    bool heap_follows_limit = false;
    Trend trend = Trend::changing;
    Kills kills;
    GpuCells gpus;

    std::optional<unsigned> allowed_ram_percent;
    std::optional<MemoryOption> job_option;
    std::optional<Bytes> own_option;  // its form follows from the step's allocation
};

// From the record of one step on one node. Without the SPANK plugin the record lacks the job's
// request, and the cells that depend on it stay empty.
OutTres cells_for(const Record& step_on_node);

StepCells read_cells(const OutTres& tres);

}  // namespace highwater
