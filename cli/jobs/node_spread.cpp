#include "cli/jobs/node_spread.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/shell/table.hpp"

namespace highwater::cli {

std::optional<NodeSpread> NodeSpread::of(const std::vector<Record>& records,
                                         const std::string& step_id) {
    NodeSpread spread;
    for (const Record& node : records) {
        const StepRecord* step = node.step(step_id);
        if (step == nullptr && !step_id.empty()) continue;
        Record& figures = spread.nodes.emplace_back();
        figures.job = node.job;
        figures.usage = step != nullptr ? step->usage : node.usage;
        figures.peak_step = node.peak_step;
        if (step != nullptr) figures.job.requested = share_of(node, *step);
    }
    if (spread.nodes.empty()) return std::nullopt;
    std::ranges::stable_sort(spread.nodes, std::greater{}, [](const Record& node) {
        return std::pair(share_used(node), estimate_of(node.usage));
    });
    const auto whole_record = [&](const Record& figures) {
        return &*std::ranges::find(records, figures.job.node, [](const Record& node) {
            return std::string_view(node.job.node);
        });
    };
    spread.largest = whole_record(largest_node(spread.nodes));
    spread.fullest = whole_record(spread.nodes.front());
    spread.step = spread.fullest->step(step_id);
    return spread;
}

std::optional<double> NodeSpread::imbalance() const {
    Bytes sum;
    std::uint64_t count = 0;
    for (const Record& node : nodes) {
        if (!node.usage.need) continue;
        sum += node.usage.need->estimate;
        ++count;
    }
    if (count < 2 || sum / count == Bytes{}) return std::nullopt;
    return ratio(largest_node(nodes).usage.need->estimate, sum / count);
}

std::string NodeSpread::imbalance_text() const {
    const auto times = imbalance();
    if (!times) return {};
    const Record& least = *std::ranges::min_element(nodes, {}, [](const Record& node) {
        return estimate_of(node.usage).value_or(Bytes::max());
    });
    if (least.job.node == largest->job.node) return "none";
    return fmt::format("{} needed {:.2f} times the mean, and {} the least: {}", largest->job.node,
                       *times, least.job.node, size_cell(estimate_of(least.usage)));
}

}  // namespace highwater::cli
