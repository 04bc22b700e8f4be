// Gets memory.stat moving again when the kernel has stopped flushing it.
//
// A read of memory.stat adds up the per-CPU counters only if over 64 changes for each CPU have been
// noted in that cgroup. From Linux 6.16, a change is no longer noted above a cgroup that is already
// due for a flush. If a flush races with a fast allocation, a cgroup can be left due while its
// parent is not. The parent's memory.stat then stands still, whatever the job does, until the
// kernel's periodic flush up to 2 s later. No file forces a flush, so we make the changes
// ourselves.
#pragma once

#include <string>
#include <vector>

#include "common/kernel/slurm_cgroups.hpp"

namespace highwater {

class StatFlush {
public:
    // Does nothing. That suits a cgroup with no children, which cannot get stuck.
    StatFlush() = default;

    // For the folder `top` and all below it. It does nothing unless this process is in one of those
    // cgroups, on v2.
    StatFlush(const CgroupFinder& finder, const std::string& top);

    // For every cgroup that this process can see.
    static StatFlush of_node();

    // Takes 64 page faults for each CPU, which allocate nothing.
    void force() const;

    // A reading, which is taken again after force() if memory.stat has not followed the charge
    // since `before`.
    Result<MemoryReading> read(Cgroup& cgroup, const MemoryReading& before) const;

private:
    std::vector<std::string> down_to_us_;  // the cgroups from `top` to our own
};

}  // namespace highwater
