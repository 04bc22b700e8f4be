// Small pieces of English for the three reports.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace highwater::health {

std::string joined(const std::vector<std::string>& parts, std::string_view separator);

// A paragraph in lines of up to `width`, the first after `lead` and the others indented to match.
std::string wrapped(std::string_view text, std::string_view lead, std::size_t width);

}  // namespace highwater::health
