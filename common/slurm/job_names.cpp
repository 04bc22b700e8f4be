#include "common/slurm/job_names.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/facts/job_name.hpp"

namespace highwater {

bool matches_any(const std::vector<std::string>& patterns, std::string_view text) {
    const std::string stored = as_stored(text);
    const auto matches = [&](std::string_view pattern) {
        return pattern == stored || fnmatch(std::string(pattern).c_str(), stored.c_str(), 0) == 0;
    };
    return std::ranges::any_of(patterns, [&](const std::string& given) {
        const std::string list = as_stored(given);
        return matches(list) || std::ranges::any_of(split(list, ','), matches);
    });
}

}  // namespace highwater
