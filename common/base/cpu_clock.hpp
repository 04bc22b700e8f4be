// The clock that budgets are kept by. Unlike the wall clock, it stands still while we wait.
#pragma once

#include <ctime>

#include "common/base/units.hpp"

namespace highwater {

inline Microseconds thread_cpu_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + Microseconds(time.tv_nsec / 1000);
}

}  // namespace highwater
