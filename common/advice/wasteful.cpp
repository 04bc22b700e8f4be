#include "common/advice/wasteful.hpp"

#include "common/advice/suggestion.hpp"

namespace highwater {

bool is_wasteful(const Record& node, const WasteThreshold& threshold) {
    const auto advice = advise_on_node(run_of(node), node.policy);
    if (!advice || !node.usage.need || advice->mem >= node.job.requested) return false;
    const Bytes request = *node.job.requested;
    const Bytes unused = request - node.usage.need->estimate;
    return unused >= threshold.size && unused * 100 >= request * threshold.percent;
}

}  // namespace highwater
