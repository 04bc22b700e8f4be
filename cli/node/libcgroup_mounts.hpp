// Where libcgroup finds each controller mounted.
#pragma once

#include <string>
#include <vector>

namespace highwater::cgroups {

struct ControllerMount {
    std::string point;
    std::string controller;
};

// Controllers that share a mount are next to each other. Empty in a build without libcgroup.
std::vector<ControllerMount> libcgroup_mounts();

}  // namespace highwater::cgroups
