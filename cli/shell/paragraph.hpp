// Prose, broken into lines.
#pragma once

#include <string>
#include <string_view>

namespace highwater::cli {

// A paragraph in lines of up to `width`, the first after `lead` and the others indented to match.
std::string wrapped(std::string_view text, std::string_view lead, std::size_t width);

}  // namespace highwater::cli
