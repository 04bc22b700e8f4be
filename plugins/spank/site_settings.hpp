// The site's settings: JobAcctGatherParams, and then the arguments on our line of plugstack.conf.
#pragma once

#include "common/settings.hpp"

namespace highwater {

Settings read_settings(int count, char** arguments);

// The same on a compute node, with its name in place of %n.
Settings read_node_settings(int count, char** arguments);

}  // namespace highwater
