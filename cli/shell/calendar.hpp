// Dates and weeks, in local time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/units.hpp"

namespace highwater::cli {

// "2025-01-31", "2025-01-31T14:30[:00]", "today", "now", or an age: "7d", "2w", "now-7days".
// The result is in whole seconds, and never before 1970.
std::optional<WallTime> parse_when(std::string_view text, WallTime now);

// A period that ends here takes in a job that has just ended. It is the same at every call.
WallTime end_of_this_second();

// The midnight that begins the Monday of this week, or of one so many weeks later.
WallTime week_start(WallTime time, int weeks_later = 0);

// `form` is as for strftime().
std::string time_text(WallTime time, const char* form);

}  // namespace highwater::cli
