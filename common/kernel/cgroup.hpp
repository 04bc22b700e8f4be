// One interface to a cgroup, on v1 and on v2. Highwater changes no cgroup that it reads.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/model/memory.hpp"

namespace highwater {

enum class CgroupVersion { v1 = 1, v2 = 2 };

struct CgroupPath {
    CgroupVersion version = CgroupVersion::v2;
    std::string memory;  // the folder in the hierarchy that has the memory controller
    std::string cpu;     // the folder that counts CPU time: on v2, the same one

    [[nodiscard]] CgroupPath child(const std::string& name) const {
        return {version, memory + "/" + name, cpu + "/" + name};
    }
    [[nodiscard]] std::string peak_counter() const {
        return memory +
               (version == CgroupVersion::v1 ? "/memory.max_usage_in_bytes" : "/memory.peak");
    }
    bool operator==(const CgroupPath&) const = default;
};

struct Limit {
    std::optional<Bytes> bytes;

    static constexpr Limit unlimited() { return {}; }
    bool operator==(const Limit&) const = default;
};

// Figures that are wanted once in a while, not at each sample.
struct CgroupDetails {
    std::optional<Limit> limit;
    std::optional<Bytes> throttle_limit;  // memory.high; missing if there is none
    std::optional<std::uint64_t> limit_hits;
    std::optional<Microseconds> some_stalled;  // time in which a process waited for memory
    std::optional<Microseconds> all_stalled;   // time in which they all did
    std::vector<Bytes> on_numa_node;           // by node number
};

class Cgroup {
public:
    virtual ~Cgroup() = default;

    // The kernel flushes per-CPU counters under a shared lock to answer this.
    virtual Result<MemoryReading> memory() = 0;

    // Whether the charge or its peak differs from an earlier reading's. This takes no lock.
    virtual bool changed_since(const MemoryReading& earlier) = 0;

    [[nodiscard]] virtual std::optional<CpuTime> cpu() const = 0;
    [[nodiscard]] virtual CgroupDetails details() const = 0;

    // Processes killed for memory, here or in a cgroup below.
    [[nodiscard]] virtual std::optional<std::uint64_t> oom_kills() const = 0;

    // Rises when the OOM killer is called here or below, or kills there for a limit further up. It
    // can be read again without allocating memory. Only v2 counts this.
    virtual std::optional<std::uint64_t> oom_events() { return std::nullopt; }
};

// From Linux 6.12, memory.peak can be restarted at each reading. That also lowers what any other
// reader who does so will see, so only the one sampler that a cgroup belongs to may.
enum class PeakCounter { leave, restart };

// Never fails: each reading reports its own failure, since a cgroup can vanish at any time.
std::unique_ptr<Cgroup> open_cgroup(const CgroupPath& path, PeakCounter peak = PeakCounter::leave);

// A cgroup's folder and every folder below it.
std::vector<std::string> cgroup_tree(const std::string& folder);

// The processes in all of those.
std::vector<pid_t> processes_in(const std::string& folder);

}  // namespace highwater
