// Reads samples from a table: one that `--save` wrote, or an admin's own.
#pragma once

#include <string_view>
#include <vector>

#include "cli/leak/sample.hpp"
#include "common/base/units.hpp"

namespace highwater::leak {

constexpr Bytes largest_table = mib(32);
constexpr std::size_t most_rows = 250'000;

// The samples come oldest first. An error names the line, and the caller adds the file.
Result<std::vector<Sample>> parse_table(std::string_view bytes);

}  // namespace highwater::leak
