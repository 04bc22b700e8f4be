// Where the output goes, and what it can show.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/environment.hpp"
#include "common/base/result.hpp"
#include "common/render/format.hpp"

namespace highwater::cli {

enum class Style { plain, bold, good, warning, bad };

struct Terminal {
    bool interactive = false;  // a terminal that can move its cursor
    bool colour = false;
    Charset charset = Charset::ascii;
    std::size_t columns = 80;
    std::size_t rows = 24;

    [[nodiscard]] std::string styled(std::string_view text, Style style) const;
};

// The facts about stdout. Call it again to notice a resized window.
Terminal standard_output();

// These write to stdout. A failure to write shows in flush_output(), which main() calls.
void print(std::string_view text);
void print_lines(const std::vector<std::string>& lines);
Result<> flush_output();

// Prints a headline and its labelled lines, with colour for the headline, kills and the advice.
void print_report(const std::vector<std::string>& lines);

// One line on stderr: "highwater: " and the message, made printable.
void complain(std::string_view message);

}  // namespace highwater::cli
