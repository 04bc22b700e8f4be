#include "cli/shell/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/render/format.hpp"

namespace highwater::cli {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

std::size_t width_of(std::string_view text) {
    return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

}  // namespace

std::vector<std::string> aligned(const std::vector<Cells>& rows, std::string_view sides) {
    std::vector<std::size_t> widths(sides.size());
    for (const Cells& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths.at(column) = std::max(widths.at(column), width_of(row[column]));
        }
    }
    std::vector<std::string> lines;
    for (const Cells& row : rows) {
        std::string& line = lines.emplace_back();
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string gap(widths[column] - width_of(row[column]), ' ');
            line += (sides[column] == '>' ? gap + row[column] : row[column] + gap) + "  ";
        }
        line.erase(line.find_last_not_of(' ') + 1);
    }
    return lines;
}

std::string clipped(std::string_view text, std::size_t width) {
    if (width_of(text) <= width) return std::string(text);
    std::size_t end = 0;
    for (std::size_t begun = 0; end < text.size(); ++end) {
        if (starts_character(text[end]) && ++begun >= width) break;
    }
    return std::string(text.substr(0, end)) + "+";
}

std::string size_cell(const std::optional<Bytes>& size) { return size ? size_text(*size) : "-"; }

std::string labelled(std::string_view label, std::string_view text) {
    return fmt::format("  {:<12}{}", label, text);
}

}  // namespace highwater::cli
