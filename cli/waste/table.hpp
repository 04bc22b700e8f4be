// The table of a summary's first `most` groups.
#pragma once

#include "cli/shell/table.hpp"
#include "cli/waste/tally.hpp"
#include "common/render/report.hpp"

namespace highwater::waste {

// A heading, then a row for each group, with every column that has something to say. The first and
// the last column are text, and the others are numbers.
std::vector<cli::Cells> group_rows(const Summary& summary, std::size_t most, Charset charset);

// The same for a terminal. Where it would pass 100 columns, the advice moves to a table of its own,
// and then the columns that matter least are left out.
Lines group_table(const Summary& summary, std::size_t most, Charset charset);

}  // namespace highwater::waste
