// Text, numbers and times, as people and their spreadsheets write them in a table.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace highwater::leak {

struct Cell {
    std::size_t line = 0;
    std::string text;
};

// An error that starts with the cell's line and text.
tl::unexpected<Error> fail_at(const Cell& cell, std::string_view complaint);

// UTF-8 or UTF-16, with any line ends, as text with "\n" and no byte order mark or odd spaces.
std::string plain_text(std::string_view bytes);

// Takes one row, which a quoted cell may spread over several lines. Its cells come trimmed.
// The separator ' ' stands for any run of blanks.
std::vector<std::string> take_row(std::string_view& text, char separator);

// A point or a comma, if some cells can be read only with that one and none only with the other.
std::optional<char> decimal_mark_of(const std::vector<std::vector<Cell>>& by_column);

// A column is read as a whole, since one cell often shows how another is meant.
// `whole` says that the column counts things, so that 6,252 cannot be a fraction.
Result<std::vector<double>> read_numbers(const std::vector<Cell>& cells, bool whole,
                                         std::optional<char> decimal_mark);

// Dates, clock times, or numbers in units of `unit` seconds. With a unit of 0, numbers are taken as
// seconds unless they look like something else. The result is in seconds.
Result<std::vector<double>> read_times(const std::vector<Cell>& cells, double unit,
                                       std::optional<char> decimal_mark);

}  // namespace highwater::leak
