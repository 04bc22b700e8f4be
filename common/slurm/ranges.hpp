// Slurm's notation for lists of nodes and of array tasks.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace highwater {

// Spells out a list such as "n[01-03,07],gpu1" or "8_[1-9:2%4]". Nothing if it is malformed, or
// has more than `most` names.
std::optional<std::vector<std::string>> expand_ranges(std::string_view list, std::size_t most);

// The reverse: each name once, in order, and those that end with a number as ranges.
std::string fold_ranges(const std::vector<std::string>& names);

}  // namespace highwater
