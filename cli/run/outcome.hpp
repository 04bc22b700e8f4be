// How the command ended, and what wait() told of it and of the orphans that it left.
#pragma once

#include <sys/types.h>

#include <array>

#include "common/base/units.hpp"

namespace highwater::run {

struct Outcome {
    pid_t pid = 0;
    std::array<char, 16> name{};  // as exec() set it, with a NUL
    int status = 0;               // as wait() gives it
    Bytes largest;                // the highest resident size of any one process
    CpuTime cpu;
};

}  // namespace highwater::run
