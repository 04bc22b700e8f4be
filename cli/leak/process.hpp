// Takes a sample of a running process, without stopping it.
#pragma once

#include "cli/leak/sample.hpp"
#include "cli/node/process_table.hpp"

namespace highwater::leak {

// Leaves `jobs` empty, and whatever only the process's owner or root may read.
Result<Sample> sample_process(const cli::ProcessTable& processes, pid_t pid);

}  // namespace highwater::leak
