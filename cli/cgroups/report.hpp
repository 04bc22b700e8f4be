// An audit of the cgroups, as text and as JSON.
#pragma once

#include "cli/node/cgroup_audit.hpp"
#include "cli/shell/terminal.hpp"

namespace highwater::cgroups {

std::string_view state_text(State state);

// The first line sums it up, so that it can serve as a drained node's reason.
std::string report_text(const Audit& found, const cli::Terminal& terminal);
std::string report_json(const Audit& found);

}  // namespace highwater::cgroups
