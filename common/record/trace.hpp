// A step's observations as JSON Lines: its start, and then one observation on each line. Values
// that are zero or missing are left out. Traces are for debugging and tests, and only the version
// of Highwater that wrote one is sure to read it.
#pragma once

#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/model/observation.hpp"

namespace highwater {

std::string to_json_lines(const Trace& trace);
Result<Trace> parse_trace(std::string_view text);

}  // namespace highwater
