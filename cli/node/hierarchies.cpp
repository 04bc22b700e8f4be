#include "cli/node/hierarchies.hpp"

#include <dirent.h>

#include <algorithm>
#include <array>

#include "common/base/file.hpp"
#include "common/kernel/cgroup_files.hpp"
#include "common/kernel/slurm_cgroups.hpp"

#ifdef HIGHWATER_HAS_LIBCGROUP
#include <libcgroup.h>
#endif

namespace highwater::cgroups {
namespace {

using Text = std::string_view;

std::vector<std::string> controllers_in(Text options) {
    constexpr std::array<Text, 15> known{"blkio",   "cpu",      "cpuacct", "cpuset",     "debug",
                                         "devices", "freezer",  "hugetlb", "memory",     "misc",
                                         "net_cls", "net_prio", "pids",    "perf_event", "rdma"};
    std::vector<std::string> controllers;
    for (const Text option : split(options, ',')) {
        if (option.starts_with("name=") || std::ranges::count(known, option) > 0) {
            controllers.emplace_back(option);
        }
    }
    return controllers;
}

// One hierarchy can be mounted in several places.
void add_if_new(std::vector<Hierarchy>& all, Hierarchy hierarchy) {
    const auto same = [&](const Hierarchy& other) {
        return other.point == hierarchy.point || other.has(hierarchy.controllers.front());
    };
    if (!hierarchy.controllers.empty() && std::ranges::none_of(all, same)) {
        all.push_back(std::move(hierarchy));
    }
}

std::vector<Hierarchy> from_libcgroup() {
    std::vector<Hierarchy> all;
#ifdef HIGHWATER_HAS_LIBCGROUP
    if (cgroup_init() != 0) return all;
    void* handle = nullptr;
    cgroup_mount_point mount{};
    for (int status = cgroup_get_controller_begin(&handle, &mount); status == 0;
         status = cgroup_get_controller_next(&handle, &mount)) {
        const std::string point = static_cast<const char*>(mount.path);
        const std::string controller = static_cast<const char*>(mount.name);
        if (access((point + "/cgroup.controllers").c_str(), F_OK) == 0) {
            add_if_new(all, {CgroupVersion::v2, point, {"unified"}});
        } else if (!all.empty() && all.back().point == point) {
            all.back().controllers.push_back(controller);
        } else {
            add_if_new(all, {CgroupVersion::v1, point, {controller}});
        }
    }
    cgroup_get_controller_end(&handle);
#endif
    return all;
}

// Only slices are entered. Below a scope or a service lies a container, with a Slurm of its own.
std::vector<Subtree> scopes_below(const Hierarchy& hierarchy, const std::string& top) {
    constexpr Text scope = "slurmstepd.scope";
    std::vector<Subtree> found;
    for (std::vector<std::string> slices{top}; !slices.empty();) {
        const std::string slice = slices.back() + "/";
        slices.pop_back();
        for (const std::string& name : children_of(slice)) {
            if (name.ends_with(".slice") && name != "user.slice") slices.push_back(slice + name);
            if (name == scope) found.push_back({hierarchy, slice + name, ""});
            if (name.ends_with("_" + std::string(scope))) {
                found.push_back({hierarchy, slice + name, name.substr(0, name.rfind('_'))});
            }
        }
    }
    return found;
}

}  // namespace

bool Hierarchy::has(Text controller) const {
    return std::ranges::find(controllers, controller) != controllers.end();
}

std::vector<Hierarchy> parse_hierarchies(Text mountinfo) {
    auto mounts = parse_cgroup_mounts(mountinfo);
    // A mount of the whole hierarchy is better than a mount of a part.
    std::ranges::stable_sort(mounts, {},
                             [](const CgroupMount& mount) { return mount.root != "/"; });
    std::vector<Hierarchy> all;
    for (const CgroupMount& mount : mounts) {
        const bool v2 = mount.version == CgroupVersion::v2;
        add_if_new(all, {mount.version, mount.point,
                         v2 ? std::vector<std::string>{"unified"} : controllers_in(mount.options)});
    }
    return all;
}

// libcgroup lists controllers, so it passes over a hybrid system's v2 tree, which has none.
std::vector<Hierarchy> mounted_hierarchies() {
    auto all = from_libcgroup();
    for (Hierarchy& each : parse_hierarchies(text_of("/proc/self/mountinfo"))) {
        add_if_new(all, std::move(each));
    }
    return all;
}

std::vector<Subtree> find_subtrees(const Hierarchy& hierarchy, Text init_cgroup) {
    if (hierarchy.version == CgroupVersion::v2) {
        std::string top = hierarchy.point;
        for (const Membership& init : parse_memberships(init_cgroup)) {
            const std::string home = top + init.path.substr(0, init.path.rfind("/init.scope"));
            const bool inside = init.controllers.empty() && init.path.find("/..") == Text::npos;
            if (inside && init.path != "/" && access(home.c_str(), F_OK) == 0) top = home;
        }
        return scopes_below(hierarchy, top);
    }

    constexpr Text per_node = "slurm_";
    std::vector<Subtree> found;
    for (const std::string& name : children_of(hierarchy.point)) {
        if (name != "slurm" && !name.starts_with(per_node)) continue;
        found.push_back({hierarchy, hierarchy.point + "/" + name,
                         name.substr(std::min(name.size(), per_node.size()))});
    }
    return found;
}

std::vector<std::string> children_of(const std::string& folder) {
    std::vector<std::string> names;
    DIR* stream = opendir(folder.c_str());
    if (stream == nullptr) return names;
    while (const dirent* entry = readdir(stream)) {
        const Text name = static_cast<const char*>(entry->d_name);
        if (entry->d_type == DT_DIR && name != "." && name != "..") names.emplace_back(name);
    }
    closedir(stream);
    std::ranges::sort(names);
    return names;
}

}  // namespace highwater::cgroups
