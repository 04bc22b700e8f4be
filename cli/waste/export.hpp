// A summary for programs and for spreadsheets, with its first `most` groups.
#pragma once

#include "cli/waste/tally.hpp"

namespace highwater::waste {

std::string summary_json(const Summary& summary, std::size_t most);

// A row for each group, under the keys that it has in JSON.
std::string summary_csv(const Summary& summary, std::size_t most);

}  // namespace highwater::waste
