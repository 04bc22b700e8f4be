// Sizes as a person would type them.
#pragma once

#include "common/record/request.hpp"

namespace highwater {

// Rounds up to whole MiB at least. From 100 MiB up, that never adds more than a tenth. A small size
// for each CPU or GPU is multiplied by many, so it is not rounded to tens.
constexpr Bytes round_request(Bytes size, Per per = Per::node) {
    if (per != Per::node && size < mib(100)) return rounded_up(size, mib(1));
    if (size <= mib(500)) return rounded_up(size, mib(10));
    if (size <= mib(1000)) return rounded_up(size, mib(50));
    if (size <= mib(5000)) return rounded_up(size, mib(100));
    if (size <= mib(10'000)) return rounded_up(size, mib(500));
    if (size <= gib(100)) return rounded_up(size, gib(1));
    return rounded_up(size, gib(5));
}

}  // namespace highwater
