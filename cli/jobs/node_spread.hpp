// How the need of a job, or of one of its steps, was spread over the nodes.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/record/job_record.hpp"

namespace highwater::cli {

struct NodeSpread {
    // Each node's figures and share, without steps. The fullest comes first.
    JobRecord job;

    // Two nodes' whole records, and the fullest one's step, if one was asked for.
    const Record* largest = nullptr;
    const Record* fullest = nullptr;
    const StepRecord* step = nullptr;

    // Each step once, from its first start on any node to its last end. It has only its kills.
    std::vector<StepRecord> steps;
    bool cut_short = false;

    // It points into `whole`. An empty `step_id` means the job.
    static Result<NodeSpread> of(const JobRecord& whole, const std::string& step_id);

    [[nodiscard]] WallTime start() const { return steps.front().started; }

    // "job 5 on n[1-2] needed 121M on n2, 24% of the 500M requested there". Not yet printable.
    [[nodiscard]] std::string headline() const;

    // "n2 needed 1.6 times the mean, and n1 the least: 35M". Empty for one node.
    [[nodiscard]] std::string imbalance_text() const;
};

// The part of its share that a node needed.
std::optional<double> share_used(const Record& node);

}  // namespace highwater::cli
