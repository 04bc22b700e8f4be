// Where the cgroup hierarchies are mounted, and where in them Slurm keeps its jobs.
#pragma once

#include <string>
#include <vector>

#include "common/kernel/cgroup.hpp"

namespace highwater::cgroups {

struct Hierarchy {
    CgroupVersion version = CgroupVersion::v2;
    std::string point;
    std::vector<std::string> controllers;  // on v2, just "unified"

    [[nodiscard]] bool has(std::string_view controller) const;
};

std::vector<Hierarchy> parse_hierarchies(std::string_view mountinfo);

// This node's, by libcgroup if Highwater was built with it.
std::vector<Hierarchy> mounted_hierarchies();

// A folder that one slurmd fills with jobs.
struct Subtree {
    Hierarchy hierarchy;
    std::string folder;
    std::string node;  // empty unless the folder is named after it

    // The folder that slurmstepd locks while it makes or removes a step's cgroups.
    [[nodiscard]] const std::string& lock() const {
        return hierarchy.version == CgroupVersion::v1 ? hierarchy.point : folder;
    }
};

// `init_cgroup` is /proc/1/cgroup: in a container, Slurm's folders lie beside init's.
std::vector<Subtree> find_subtrees(const Hierarchy& hierarchy, std::string_view init_cgroup);

// The names of a cgroup's children.
std::vector<std::string> children_of(const std::string& folder);

}  // namespace highwater::cgroups
