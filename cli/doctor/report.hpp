// The checks, as text and as JSON.
#pragma once

#include "cli/doctor/check.hpp"
#include "cli/shell/terminal.hpp"

namespace highwater::doctor {

// The first line sums it up, so that it can serve as a drained node's reason.
std::string report_text(const Checks& checks, const cli::Terminal& terminal);
std::string report_json(const Checks& checks);

}  // namespace highwater::doctor
