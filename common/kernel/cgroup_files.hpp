// The formats of cgroup files, as pure functions, and the two readers built on them.
#pragma once

#include <string_view>

#include "common/base/text.hpp"
#include "common/kernel/cgroup.hpp"

namespace highwater {

// These fill in what memory.stat says. `charged` is the cgroup's total, and `kernel` is
// memory.kmem.usage_in_bytes.
Result<MemoryReading> parse_stat_v1(const Counters& stat, Bytes kernel);
Result<MemoryReading> parse_stat_v2(const Counters& stat, Bytes charged);

// The kinds that sit on the kernel's LRU lists. v1 puts "total_" before each key.
Result<MemoryReading> parse_lru_lists(const Counters& stat, const std::string& prefix,
                                      std::string_view anonymous_key, std::string_view files_key);

// memory.max or memory.limit_in_bytes.
std::optional<Limit> parse_limit(std::string_view text);

// The "total=" of the "some" or "full" line in memory.pressure.
std::optional<Microseconds> parse_stall(std::string_view text, std::string_view line);

// A number that rises whenever the OOM killer is at work, from memory.events or memory.oom_control.
// "oom" rises before the kill, but only where the limit is. "oom_kill" rises where the victim is,
// and so also for a limit further up, or when the node has run out.
std::optional<std::uint64_t> parse_oom_events(std::string_view text);

// Sums the named rows of memory.numa_stat by node. `unit` is what the file counts in.
std::vector<Bytes> parse_numa_stat(std::string_view text,
                                   std::initializer_list<std::string_view> rows, Bytes unit);

std::unique_ptr<Cgroup> open_cgroup_v1(const CgroupPath& path);
std::unique_ptr<Cgroup> open_cgroup_v2(const CgroupPath& path, PeakCounter peak);

}  // namespace highwater
