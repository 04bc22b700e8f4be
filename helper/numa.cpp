#include "helper/numa.hpp"

#ifdef HIGHWATER_HAS_HWLOC
#include <hwloc.h>
#include <hwloc/linux.h>

#include <memory>
#endif

namespace highwater {

#ifdef HIGHWATER_HAS_HWLOC

std::vector<unsigned> numa_nodes_near(const std::vector<pid_t>& processes) {
    using Bitmap = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) return {};
    const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology,
                                                                            hwloc_topology_destroy);

    // Only CPUs and memory are wanted, and without visiting each CPU, which would disturb jobs.
    hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_flags(
        topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    const Bitmap cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    const Bitmap scratch(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    if (!cpus || !scratch || hwloc_topology_load(topology) != 0) return {};

    for (const pid_t process : processes) {
        if (hwloc_linux_get_tid_cpubind(topology, process, scratch.get()) == 0) {
            hwloc_bitmap_or(cpus.get(), cpus.get(), scratch.get());
        }
    }
    hwloc_cpuset_to_nodeset(topology, cpus.get(), scratch.get());
    std::vector<unsigned> nodes;
    for (int node = hwloc_bitmap_first(scratch.get()); node >= 0;
         node = hwloc_bitmap_next(scratch.get(), node)) {
        nodes.push_back(static_cast<unsigned>(node));
    }
    return nodes;
}

#else

std::vector<unsigned> numa_nodes_near(const std::vector<pid_t>& /*processes*/) { return {}; }

#endif

}  // namespace highwater
