// The commands that look at jobs. Each is defined in the folder of its name.
#pragma once

#include "cli/command.hpp"

namespace highwater::cli {

Command show_command();
Command top_command();
Command plot_command();
Command advise_command();
Command metrics_command();

}  // namespace highwater::cli
