// Which NUMA nodes are close to a step's CPUs.
#pragma once

#include <sys/types.h>

#include <vector>

namespace highwater {

// The kernel's numbers for the nodes local to any CPU that these processes may run on.
// Empty if that is unknown, as in a build without hwloc.
std::vector<unsigned> numa_nodes_near(const std::vector<pid_t>& processes);

}  // namespace highwater
