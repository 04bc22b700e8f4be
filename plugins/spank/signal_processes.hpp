// Root must not signal a pid that it listed a while ago: it may be another process's by now.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

namespace highwater {

// Signals each process that `list` names both before and after it is pinned by a pidfd. Before
// Linux 5.3 there are none, and the signal follows the second listing at once.
void signal_processes(const std::function<std::vector<pid_t>()>& list, int signal);

}  // namespace highwater
