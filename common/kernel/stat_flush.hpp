// Gets memory.stat moving again when the kernel has stopped flushing it.
//
// A read of memory.stat adds up the per-CPU counters only if over 64 changes for each CPU have been
// noted in that cgroup. A flush that races with a fast allocation or release can lose that count:
//   - It clears the count as it comes to each CPU, and so forgets what happened meanwhile on those
//     that it had passed. memory.stat then stands still until the job makes enough new changes.
//   - From Linux 6.16, a change is not noted above a cgroup that is already due for a flush. If one
//     is left due while its parent is not, the parent's stands still whatever the job does.
// The kernel's periodic flush ends both, up to 2 s later. No file forces a flush, so we make the
// changes ourselves.
#pragma once

#include <string>
#include <vector>

#include "common/kernel/slurm_cgroups.hpp"

namespace highwater {

class StatFlush {
public:
    // Does nothing. That suits a task's cgroup, which is flushed whenever its job's is.
    StatFlush() = default;

    // For the folder `top` and all below it. It does nothing unless this process is in one of those
    // cgroups, on v2.
    StatFlush(const CgroupFinder& finder, const std::string& top);

    // For every cgroup that this process can see.
    static StatFlush of_node();

    // Takes 64 page faults for each CPU, which allocate nothing.
    void force() const;

    // A reading, which is taken again after force() if memory.stat does not add up to the charge,
    // or has not followed it since `before`.
    Result<MemoryReading> read(Cgroup& cgroup, const MemoryReading& before);

private:
    std::vector<std::string> down_to_us_;  // the cgroups from `top` to our own

    // The mismatch that a flush did not cure, which need not be tried again: some memory is charged
    // but has no key in memory.stat, as hugetlbfs pages can be before Linux 6.13.
    Bytes lasting_mismatch_;
};

}  // namespace highwater
