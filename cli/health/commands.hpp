// The subcommands that look after a node.
#pragma once

#include "cli/command.hpp"

namespace highwater::cli {

Command cgroups_command();
Command leak_command();
Command doctor_command();

}  // namespace highwater::cli
