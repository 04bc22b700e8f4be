// A summary in words, for a terminal. The page for a browser uses the same words.
#pragma once

#include "cli/shell/table.hpp"
#include "cli/waste/tally.hpp"
#include "common/render/report.hpp"

namespace highwater::waste {

// "0.25", "12.5", "1,250".
std::string amount_text(double amount);
std::string count_text(std::uint64_t count);

// "-" if the whole is nothing.
std::string percent_text(double part, double whole);

// "GiB-hours", "CPU-hours" or "GPU-hours".
std::string_view unit_of(Resource resource);

std::string headline(const Summary& summary);
std::string period_text(const Period& period);

// What a reader should know about the figures, each with a label.
std::vector<std::pair<std::string, std::string>> notes_on(const Summary& summary);

// Empty if the first `most` groups are all that there is.
std::string left_out_text(const Summary& summary, std::size_t most);

Lines summary_lines(const Summary& summary, std::size_t most, Charset charset);

}  // namespace highwater::waste
