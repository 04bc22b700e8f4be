#include "cli/node/hierarchies.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/node/libcgroup_mounts.hpp"
#include "common/base/file.hpp"
#include "common/kernel/cgroup_files.hpp"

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
    for (const auto& [point, controller] : libcgroup_mounts()) {
        if (access((point + "/cgroup.controllers").c_str(), F_OK) == 0) {
            add_if_new(all, {CgroupVersion::v2, point, {"unified"}});
        } else if (!all.empty() && all.back().point == point) {
            all.back().controllers.push_back(controller);
        } else {
            add_if_new(all, {CgroupVersion::v1, point, {controller}});
        }
    }
    return all;
}

}  // namespace

bool Hierarchy::has(Text controller) const {
    return std::ranges::find(controllers, controller) != controllers.end();
}

CgroupMount Hierarchy::mount() const { return {version, joined(controllers, ","), root, point}; }

std::vector<Hierarchy> parse_hierarchies(Text mountinfo) {
    auto mounts = parse_cgroup_mounts(mountinfo);
    // A mount of the whole hierarchy is better than a mount of a part.
    std::ranges::stable_sort(mounts, {},
                             [](const CgroupMount& mount) { return mount.root != "/"; });
    std::vector<Hierarchy> all;
    for (const CgroupMount& mount : mounts) {
        const bool v2 = mount.version == CgroupVersion::v2;
        add_if_new(all, {mount.version, mount.point,
                         v2 ? std::vector<std::string>{"unified"} : controllers_in(mount.options),
                         mount.root});
    }
    return all;
}

// libcgroup lists controllers, so it passes over a hybrid system's v2 tree, which has none. Nor
// does it say which cgroup a mount starts at.
std::vector<Hierarchy> mounted_hierarchies() {
    auto all = from_libcgroup();
    for (Hierarchy& each : parse_hierarchies(text_of("/proc/self/mountinfo"))) {
        const auto same = std::ranges::find(all, each.point, &Hierarchy::point);
        if (same != all.end()) same->root = each.root;
        add_if_new(all, std::move(each));
    }
    return all;
}

}  // namespace highwater::cgroups
