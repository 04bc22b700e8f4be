// Rows, numbers and times, as people and their spreadsheets write them in a table.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace highwater {

struct TableCell {
    std::size_t line = 0;
    std::string text;
};

// An error that starts with the cell's line and text.
tl::unexpected<Error> fail_at(const TableCell& cell, std::string_view complaint);

// Spreadsheets group thousands with typographic spaces and apostrophes. This makes them ASCII.
void simplify_separators(std::string& text);

// Takes one row, which a quoted cell may spread over several lines. Its cells come trimmed.
// The separator ' ' stands for any run of blanks. Missing if a quoted cell is not closed properly.
std::optional<std::vector<std::string>> take_row(std::string_view& text, char separator);

// Which decimal marks a table shows, in cells that can be read in only one way.
struct DecimalMark {
    bool point = false;
    bool comma = false;

    void learn_from(std::string_view cell);
};

// A column is read as a whole, since one cell often shows how another is meant.
// `whole` says that the column counts things, so that 6,252 cannot be a fraction.
Result<std::vector<double>> read_numbers(const std::vector<TableCell>& cells, bool whole,
                                         DecimalMark mark);

// Dates, clock times, or numbers in units of `unit` seconds. With a unit of 0, numbers are taken as
// seconds unless they look like something else. The result is in seconds.
Result<std::vector<double>> read_times(const std::vector<TableCell>& cells, double unit,
                                       DecimalMark mark);

}  // namespace highwater
