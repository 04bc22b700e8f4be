// A summary as one HTML page, which runs no script and refers to nothing outside itself.
#pragma once

#include "cli/waste/tally.hpp"

namespace highwater::waste {

// `scope` says which jobs were chosen, such as "account physics". It may be empty.
std::string summary_page(const Summary& summary, std::size_t most, const std::string& scope);

}  // namespace highwater::waste
