// An audit of the cgroups, for people.
#pragma once

#include "cli/health/cgroups/audit.hpp"
#include "cli/shell/terminal.hpp"

namespace highwater::cgroups {

std::string_view standing_text(Standing standing);

// The first line sums it up, so that it can serve as a drained node's reason.
std::string report_text(const Audit& found, const cli::Terminal& terminal);

}  // namespace highwater::cgroups
