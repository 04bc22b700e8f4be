#include "common/kernel/node_traits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater {
namespace {

// Before Linux 5.13, a CPU adds its events to memory.stat only once it has over 32 of a kind.
// RHEL 8.10, whose release is 4.18.0-553, has the newer way.
bool batches_events(std::string_view release) {
    const auto number_before = [&](char end) {
        const std::string_view part = take_until(release, end);
        return parse_number(part.substr(0, part.find_first_not_of("0123456789"))).value_or(0);
    };
    const std::pair<std::uint64_t, std::uint64_t> version{number_before('.'), number_before('.')};
    take_until(release, '-');
    if (version.first == 4 && version.second == 18) return number_before('.') < 553;
    return version < decltype(version){5, 13};
}

}  // namespace

NodeTraits read_node_traits(const std::string& huge_page_settings, std::uint64_t cpus,
                            const std::string& release) {
    NodeTraits node;

    // Each CPU charges 64 pages ahead, and memory.stat is brought up to date only once there are
    // 64 pages of changes for each CPU.
    keep_larger(node.noise, pages(64) * cpus);

    // From Linux 6.2 and RHEL 9.4, a process's resident size is a percpu_counter with this batch.
    node.rss_lag = pages(std::max<std::uint64_t>(32, 2 * cpus)) * cpus;

    if (batches_events(release)) node.fault_lag = huge_pages(32) * cpus;

    // From Linux 6.8, a site can turn on huge pages of smaller sizes, which no cgroup counts.
    for (const std::string& folder : names_in(huge_page_settings)) {
        std::string_view name = folder;
        if (take_until(name, '-') != "hugepages") continue;
        const Bytes size = kib(parse_number(take_until(name, 'k')).value_or(0));
        if (size >= huge_pages(1) || size <= node.largest_fault) continue;
        const auto enabled = read_file(fmt::format("{}/{}/enabled", huge_page_settings, folder));
        if (enabled && enabled->find("[never]") == std::string::npos) node.largest_fault = size;
    }

    // Nor does any count the faults that take a huge page of shared memory.
    const std::string for_shared = text_of(huge_page_settings + "/shmem_enabled");
    for (const char* setting : {"[always]", "[within_size]", "[force]"}) {
        if (for_shared.find(setting) != std::string::npos) node.huge_shared = true;
    }
    return node;
}

// The modes are such as "none (voluntary) full lazy".
bool kernel_may_preempt(const std::string& version, const std::string& modes) {
    return version.find("PREEMPT") != std::string::npos &&
           modes.find("(none)") == std::string::npos &&
           modes.find("(voluntary)") == std::string::npos;
}

}  // namespace highwater
