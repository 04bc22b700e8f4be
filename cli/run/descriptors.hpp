// A pipe's reader sees its end only once every writer has closed it, so our own processes must not
// hold on to the command's descriptors.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater::run {

inline void close_all_but(std::initializer_list<int> kept) {
    for (const std::string& name : names_in("/proc/self/fd")) {
        const int number = parse_number<int>(name).value_or(-1);
        if (std::ranges::count(kept, number) == 0) close(number);
    }
}

}  // namespace highwater::run
