// The whole node's transparent huge pages, for where no cgroup counts the command's own.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace highwater::run {

// Both are totals since boot, so only the difference between two readings means anything.
struct NodeHugePages {
    std::optional<std::uint64_t> faults;
    std::optional<std::int64_t> unmapped;  // freed, split or swapped out
};

NodeHugePages parse_node_huge_pages(std::string_view vmstat);

// The counters are not read at one instant, so a fault that is under way can cancel out an unmapped
// page. If there were any, one more is allowed for each CPU.
std::optional<std::uint64_t> unmapped_between(const NodeHugePages& start, const NodeHugePages& end);

}  // namespace highwater::run
