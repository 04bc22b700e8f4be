// The site's settings, for a command that would go wrong unnoticed without them.
#pragma once

#include "common/slurm/site.hpp"

namespace highwater::cli {

// Read once. If Slurm is here but its slurm.conf cannot be found or read, it says so on stderr.
const Site& this_site();

// This node's state folder, or `dir` if the user gave one.
std::string state_folder(const std::optional<std::string>& dir);

}  // namespace highwater::cli
