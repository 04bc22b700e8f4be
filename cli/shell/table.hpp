// Columns of text, lined up.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/units.hpp"

namespace highwater::cli {

using Cells = std::vector<std::string>;

// One line for each row. `sides` has '<' or '>' for each column, as in a format string.
std::vector<std::string> aligned(const std::vector<Cells>& rows, std::string_view sides);

// The first `width` characters of UTF-8 text. If any are lost, the last is "+", as in sacct.
std::string clipped(std::string_view text, std::size_t width);

// A size, or "-" if it is unknown.
std::string size_cell(const std::optional<Bytes>& size);

// A line of a report, indented as the plugins' reports are.
std::string labelled(std::string_view label, std::string_view text);

}  // namespace highwater::cli
