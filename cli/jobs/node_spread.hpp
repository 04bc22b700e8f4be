// How the need of a job, or of one of its steps, was spread over the nodes.
#pragma once

#include <string>
#include <vector>

#include "common/facts/run.hpp"

namespace highwater::cli {

struct NodeSpread {
    // Each node's figures and share, without steps. The fullest comes first.
    std::vector<Record> nodes;

    // Two nodes' whole records, and the fullest one's step, if one was asked for.
    const Record* largest = nullptr;
    const Record* fullest = nullptr;
    const StepRecord* step = nullptr;

    // It points into `records`. An empty `step_id` means the job. Missing if no node has that step.
    static std::optional<NodeSpread> of(const std::vector<Record>& records,
                                        const std::string& step_id);

    // The largest node's need over the mean. It takes two nodes or more.
    [[nodiscard]] std::optional<double> imbalance() const;

    // "n2 needed 1.6 times the mean, and n1 the least: 35M". Empty for one node.
    [[nodiscard]] std::string imbalance_text() const;
};

}  // namespace highwater::cli
