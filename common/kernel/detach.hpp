// Cuts one of our programs loose from the slurmstepd that started it.
#pragma once

#include <string>
#include <vector>

#include "common/kernel/slurm_cgroups.hpp"

namespace highwater {

// Sheds slurmstepd's descriptors above `last_kept`, its limits and its cgroups.
// Returns false if this process would still count as part of the job.
bool detach(int last_kept, const char* name = "highwater-helper");

// The cgroup to move to in each hierarchy in which the process is inside a job.
std::vector<std::string> cgroups_outside_jobs(const CgroupFinder& finder, pid_t pid);

}  // namespace highwater
