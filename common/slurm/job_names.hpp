// Choosing jobs by their names or comments, which sacct can only match whole.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace highwater {

// Whether a job's name or comment is one of these. Each is a text as it stands, or a list with
// commas between, in which "*", "?" and "[...]" work as in a shell. Case is ignored.
bool matches_any(const std::vector<std::string>& patterns, std::string_view text);

}  // namespace highwater
