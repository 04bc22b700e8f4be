// Figures and names, as people read them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/text.hpp"
#include "common/model/memory.hpp"
#include "common/record/request.hpp"

namespace highwater {

enum class Charset { ascii, utf8 };

// From the first of LC_ALL, LC_CTYPE and LANG that is set, which the caller passes.
Charset charset_of_locale(std::string_view locale);

// Three figures or so in Slurm's units, which are powers of 1024: "980K", "201M", "1.25G".
std::string size_text(Bytes size);

// "1 job", "2 jobs".
std::string counted(std::uint64_t count, std::string_view noun);

// A user's text, made safe for a terminal or a log. Control codes, broken UTF-8 and characters
// that reorder or break a line become \xHH, and so does all non-ASCII under Charset::ascii.
std::string printable(std::string_view text, Charset charset);

// The same, cut to `width` bytes and "..." if it is longer.
std::string shortened(std::string_view words, std::size_t width, Charset charset);

// The need over time in `width` characters, from nothing up to its peak.
std::string sparkline(const std::vector<Moment>& timeline, std::size_t width, Charset charset);

}  // namespace highwater
