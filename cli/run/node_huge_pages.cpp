#include "cli/run/node_huge_pages.hpp"

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/kernel/proc.hpp"

namespace highwater::run {

NodeHugePages parse_node_huge_pages(std::string_view vmstat) {
    NodeHugePages node{parse_huge_faults(vmstat), std::nullopt};
    const Counters counts(vmstat);
    const auto collapsed = counts.number("thp_collapse_alloc");
    const auto mapped = counts.number("nr_anon_transparent_hugepages");

    // Before Linux 5.12, which also added nr_swapcached, each CPU can keep back over a hundred huge
    // pages from the count of mapped ones.
    if (node.faults && collapsed && mapped && counts.number("nr_swapcached")) {
        node.unmapped = static_cast<std::int64_t>(*node.faults + *collapsed - *mapped);
    }
    return node;
}

std::optional<std::uint64_t> unmapped_between(const NodeHugePages& start,
                                              const NodeHugePages& end) {
    if (!start.unmapped || !end.unmapped) return std::nullopt;
    static const std::int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
    const std::int64_t counted = *end.unmapped - *start.unmapped;
    return counted > 0 ? counted + cpus : 0;
}

}  // namespace highwater::run
