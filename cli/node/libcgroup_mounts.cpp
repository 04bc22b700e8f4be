#include "cli/node/libcgroup_mounts.hpp"

#ifdef HIGHWATER_HAS_LIBCGROUP
#include <libcgroup.h>
#endif

namespace highwater::cgroups {

std::vector<ControllerMount> libcgroup_mounts() {
    std::vector<ControllerMount> all;
#ifdef HIGHWATER_HAS_LIBCGROUP
    if (cgroup_init() != 0) return all;
    void* handle = nullptr;
    cgroup_mount_point mount{};
    for (int status = cgroup_get_controller_begin(&handle, &mount); status == 0;
         status = cgroup_get_controller_next(&handle, &mount)) {
        all.push_back({static_cast<const char*>(mount.path), static_cast<const char*>(mount.name)});
    }
    cgroup_get_controller_end(&handle);
#endif
    return all;
}

}  // namespace highwater::cgroups
