#include "common/kernel/stat_flush.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater {
namespace {

Bytes batch() { return pages(64); }  // the kernel's MEMCG_CHARGE_BATCH

std::uint64_t online_cpus() {
    static const auto count = static_cast<std::uint64_t>(sysconf(_SC_NPROCESSORS_ONLN));
    return count;
}

// Each page is a fault in our cgroup's counters, and all are mapped to the kernel's zero page.
void fault_in_batch() {
    void* const start =
        mmap(nullptr, batch().count, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (start != MAP_FAILED) munmap(start, batch().count);
}

// A working memory.stat can lag by two batches for each CPU: one not yet noted, and one not
// flushed.
Bytes normal_lag() { return batch() * (2 * online_cpus()); }

// How far memory.stat is from every charge that the cgroup had while it was read.
Bytes mismatch(const MemoryReading& reading) {
    const Breakdown& held = reading.held;
    const Bytes listed = held.need() - held.swap + held.cache + reading.zswap;
    return std::max(listed - (reading.charged + reading.drift), reading.charged - listed);
}

bool stood_still(const MemoryReading& before, const MemoryReading& now) {
    const Bytes moved = std::max({distance(before.charged, now.charged),
                                  now.peak.value_or(Bytes{}) - before.peak.value_or(Bytes{}),
                                  now.recent_peak.value_or(Bytes{}) - before.charged});
    return now.faults == before.faults && now.held == before.held && moved > normal_lag();
}

}  // namespace

StatFlush::StatFlush(const CgroupFinder& finder, const std::string& top) {
    const CgroupMount* mount = memory_mount(finder.mounts());
    if (mount == nullptr || mount->version != CgroupVersion::v2) return;
    for (const Membership& membership : finder.memberships(getpid())) {
        const std::string own = mount->folder_of(membership.path) + "/";
        if (!membership.controllers.empty() || !own.starts_with(top + "/")) continue;
        down_to_us_ = {top};
        for (const auto name : split(std::string_view(own).substr(top.size()), '/')) {
            if (!name.empty()) down_to_us_.push_back(down_to_us_.back() + "/" + std::string(name));
        }
    }
}

StatFlush StatFlush::of_node() {
    const CgroupFinder finder;
    const CgroupMount* mount = memory_mount(finder.mounts());
    return mount != nullptr ? StatFlush(finder, mount->point) : StatFlush();
}

void StatFlush::force() const {
    if (down_to_us_.empty()) return;
    const auto flush = [](const std::string& folder) { text_of(folder + "/memory.stat"); };

    // Any cgroup on the way that is due would keep our faults from being noted at the top.
    std::ranges::for_each(std::span(down_to_us_).subspan(1), flush);
    for (std::uint64_t batches = 0; batches < online_cpus() + 2; ++batches) fault_in_batch();
    flush(down_to_us_.front());
}

Result<MemoryReading> StatFlush::read(Cgroup& cgroup, const MemoryReading& before) {
    auto first = cgroup.memory();
    if (!first || down_to_us_.empty()) return first;

    // The charge lags as much again: it is taken in batches, and new pages wait to join their list.
    lasting_mismatch_ = std::min(lasting_mismatch_, mismatch(*first));
    const bool adds_up = mismatch(*first) <= lasting_mismatch_ + normal_lag() * 2;
    if (adds_up && !stood_still(before, *first)) return first;
    force();
    auto second = cgroup.memory();
    if (!second) return first;
    lasting_mismatch_ = std::min(mismatch(*first), mismatch(*second));

    // The first reading has restarted the peak counter.
    keep_larger(second->recent_peak, first->recent_peak);
    return second;
}

}  // namespace highwater
