// Tells a process that is slow because the node is busy from one that is stuck.
#pragma once

#include <sys/types.h>

#include <string>

#include "common/base/file.hpp"

namespace highwater {

// Whether it is running or waiting for a CPU. Unlike /proc/PID/stat, this file is read without
// any of the process's sleeping locks.
inline bool is_runnable(pid_t pid) {
    const std::string status = text_of("/proc/" + std::to_string(pid) + "/status");
    return status.find("\nState:\tR") != std::string::npos;
}

}  // namespace highwater
