// Where the cgroup hierarchies are mounted.
#pragma once

#include <string>
#include <vector>

#include "common/kernel/slurm_cgroups.hpp"

namespace highwater::cgroups {

struct Hierarchy {
    CgroupVersion version = CgroupVersion::v2;
    std::string point;
    std::vector<std::string> controllers;  // on v2, just "unified"
    std::string root = "/";                // the cgroup that is shown at `point`

    [[nodiscard]] bool has(std::string_view controller) const;
    [[nodiscard]] CgroupMount mount() const;
};

std::vector<Hierarchy> parse_hierarchies(std::string_view mountinfo);

// This node's, by libcgroup if Highwater was built with it.
std::vector<Hierarchy> mounted_hierarchies();

}  // namespace highwater::cgroups
