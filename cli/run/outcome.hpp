// How the command ended, and what wait() told of it and of the orphans that it left.
#pragma once

#include <sys/types.h>

#include "common/base/units.hpp"

namespace highwater::run {

struct Outcome {
    int status = 0;  // as wait() gives it
    Bytes largest;   // the highest resident size of any one process
    CpuTime cpu;
};

}  // namespace highwater::run
