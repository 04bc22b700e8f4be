// Starts a program that is no child of ours.
//
// slurmstepd waits for any child. Under srun --wait-for-children, one that is not a task is an
// error to it, and proctrack/linuxproc takes every descendant for a process of the step.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/base/file.hpp"

namespace highwater {

// A descriptor of ours, and the number that it gets in the program.
using Handover = std::pair<const Descriptor*, int>;

// The program gets a session of its own, no environment, and every signal blocked.
Result<pid_t> start_orphan(const Descriptor& executable, std::vector<std::string> arguments,
                           const std::vector<Handover>& handovers);

}  // namespace highwater
