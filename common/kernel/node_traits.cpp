#include "common/kernel/node_traits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater {

NodeTraits read_node_traits(const std::string& huge_page_settings, std::uint64_t cpus) {
    NodeTraits node;

    // Each CPU charges 64 pages ahead, and memory.stat is brought up to date only once there are
    // 64 pages of changes for each CPU.
    keep_larger(node.noise, pages(64) * cpus);

    // From Linux 6.2 and RHEL 9.4, a process's resident size is a percpu_counter with this batch.
    node.rss_lag = pages(std::max<std::uint64_t>(32, 2 * cpus)) * cpus;

    // From Linux 6.8, a site can turn on huge pages of smaller sizes, which no cgroup counts.
    for (const std::string& folder : names_in(huge_page_settings)) {
        std::string_view name = folder;
        if (take_until(name, '-') != "hugepages") continue;
        const Bytes size = kib(parse_number(take_until(name, 'k')).value_or(0));
        if (size >= huge_pages(1) || size <= node.largest_fault) continue;
        const auto enabled = read_file(fmt::format("{}/{}/enabled", huge_page_settings, folder));
        if (enabled && enabled->find("[never]") == std::string::npos) node.largest_fault = size;
    }
    return node;
}

}  // namespace highwater
