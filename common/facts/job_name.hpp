// A job's name, as Slurm's accounting keeps it.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "common/base/text.hpp"

namespace highwater {

// slurmdbd compares names in any case, and stores a quote as a backtick.
inline std::string as_stored(std::string_view name) {
    std::string stored = lower_case(name);
    std::ranges::replace_if(
        stored, [](char letter) { return letter == '"' || letter == '\''; }, '`');
    return stored;
}

}  // namespace highwater
