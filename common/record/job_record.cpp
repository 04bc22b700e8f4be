#include "common/record/job_record.hpp"

#include <algorithm>

namespace highwater {

JobRecord JobRecord::of(Record node, bool running) {
    JobRecord job;
    job.nodes.push_back(std::move(node));
    job.running = running;
    return job;
}

bool JobRecord::covers_every_node() const {
    return account || nodes.size() >= facts().node_count.value_or(1);
}

bool JobRecord::out_of_memory() const {
    return (account && account->state == "OUT_OF_MEMORY") ||
           std::ranges::any_of(nodes, [](const Record& node) {
               return node.usage.oom_kills > 0U ||
                      std::ranges::any_of(node.steps, &StepRecord::out_of_memory);
           });
}

const Record& JobRecord::largest() const {
    return *std::ranges::max_element(nodes, {},
                                     [](const Record& node) { return estimate_of(node.usage); });
}

const Record& JobRecord::fullest() const {
    const auto filled = [](const Record& node) {
        const bool known = node.usage.need && node.job.requested > Bytes{};
        return known ? ratio(node.usage.need->estimate, *node.job.requested) : 0;
    };
    const Record& node = *std::ranges::max_element(nodes, {}, filled);
    return filled(node) > 0 ? node : largest();
}

std::optional<double> JobRecord::imbalance() const {
    Bytes sum;
    std::uint64_t count = 0;
    for (const Record& node : nodes) {
        if (!node.source || !node.usage.need) continue;
        sum += node.usage.need->estimate;
        ++count;
    }
    if (count < 2 || sum / count == Bytes{}) return std::nullopt;
    return ratio(largest().usage.need->estimate, sum / count);
}

}  // namespace highwater
