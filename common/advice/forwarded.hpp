// What a step hands to Slurm's accounting for the adviser, in the Out half of Highwater's TRES.
// Slurm keeps the maximum, the minimum and the total of each over the step's nodes.
//
//                 TRESUsageOutMax           TRESUsageOutMin             TRESUsageOutTot
//   fs/mem_node   least request a node      the job's option            nodes that ran out
//   fs/mem_high   the same a CPU or GPU     the step's own option       nodes at the job's limit
//   fs/mem_low    need a CPU or GPU         least for that, if killed   nodes at the step's limit
//   fs/mem_pss    mapped files
//
// Rows stay in slurmdbd for years, so a cell's meaning must never change.
#pragma once

#include "common/record/record.hpp"

namespace highwater {

struct OutCells {
    std::optional<std::uint64_t> max;
    std::optional<std::uint64_t> min;
    std::optional<std::uint64_t> total;
};

struct OutTres {
    OutCells node;
    OutCells high;
    OutCells low;
    OutCells pss;
};

// The node that needed the most of its own share, in a job that asked by CPU or GPU.
struct FullestNode {
    Bytes need;
    std::uint64_t units = 0;
};

struct Forwarded {
    std::optional<LeastRequest> least_request;
    std::optional<MemoryOption> job_option;
    std::optional<MemoryOption> own_option;
    std::optional<Bytes> least_own_option;
    std::optional<FullestNode> fullest;
    std::optional<Bytes> mapped_files;
    std::optional<OomScope> oom_scope;
};

// From the record of one step on one node. Without the SPANK plugin the record lacks the job's
// request, and only the mapped files are handed on.
OutTres tres_to_forward(const Record& step_on_node);

Forwarded forwarded_in(const OutTres& tres);

}  // namespace highwater
