#include "common/render/format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/base/text.hpp"

namespace highwater {
namespace {

// The length of the well-formed, harmless UTF-8 character that starts the text, or 0.
std::size_t harmless_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0xc2 || lead > 0xf4) return 0;
    const std::size_t length = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
    if (text.size() < length) return 0;

    std::uint32_t code = lead & (0x7fU >> length);
    for (const char next : text.substr(1, length - 1)) {
        const auto byte = static_cast<unsigned char>(next);
        if ((byte & 0xc0U) != 0x80) return 0;
        code = code << 6U | (byte & 0x3fU);
    }
    const auto within = [&](std::uint32_t first, std::uint32_t last) {
        return code >= first && code <= last;
    };
    constexpr std::array<std::uint32_t, 3> least{0xa0, 0x800, 0x10000};  // past C1 and overlong
    const bool sound = within(least.at(length - 2), 0x10ffff) && !within(0xd800, 0xdfff) &&
                       !within(0xfffe, 0xffff);
    const bool moves_text =
        within(0x200e, 0x200f) || within(0x2028, 0x202e) || within(0x2066, 0x2069);
    return sound && !moves_text ? length : 0;
}

}  // namespace

Charset charset_of_locale(std::string_view locale) {
    const std::string name = lower_case(locale);
    const bool utf8 =
        name.find("utf-8") != std::string::npos || name.find("utf8") != std::string::npos;
    return utf8 ? Charset::utf8 : Charset::ascii;
}

std::string size_text(Bytes size) {
    if (size == Bytes{}) return "0";
    constexpr std::string_view units = "KMGTPE";
    double amount = std::max(1.0, ratio(size, kib(1)));
    std::size_t unit = 0;
    for (; amount >= 1023.5; ++unit) amount /= 1024;

    int decimals = 0;
    if (unit >= 2 && amount < 99.95) decimals = amount < 9.995 ? 2 : 1;
    return fmt::format("{:.{}f}{}", amount, decimals, units[unit]);
}

std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text, Charset charset) {
    std::string safe;
    while (!text.empty()) {
        const auto byte = static_cast<unsigned char>(text[0]);
        std::size_t length = byte >= ' ' && byte <= '~' ? 1 : 0;
        if (length == 0 && charset == Charset::utf8) length = harmless_character(text);
        safe += length > 0 ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", byte);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return safe;
}

std::string shortened(std::string_view words, std::size_t width, Charset charset) {
    std::string text = printable(words, charset);
    if (text.size() <= width) return text;
    const auto continues = [&] {
        return (static_cast<unsigned char>(text[width]) & 0xc0U) == 0x80;
    };
    while (width > 0 && continues()) --width;  // not within a UTF-8 character
    return text.substr(0, width) + "...";
}

std::string sparkline(const std::vector<Moment>& timeline, std::size_t width, Charset charset) {
    using Levels = std::array<std::string_view, 8>;
    constexpr Levels blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    constexpr Levels letters{"_", ".", ":", "-", "=", "+", "*", "#"};
    if (timeline.empty() || width == 0) return {};

    const WallTime start = timeline.front().time;
    const double span = std::max(1e-3, in_seconds(timeline.back().time - start));
    const auto column_of = [&](const Moment& point) {
        return in_seconds(point.time - start) / span * (static_cast<double>(width) - 0.5);
    };
    Bytes peak{1};
    for (const Moment& point : timeline) peak = std::max(peak, point.held.need());

    // A column shows the highest of its points. One without a point repeats the point before.
    std::string line;
    auto next = timeline.begin();
    Bytes before;
    for (std::size_t column = 1; column <= width; ++column) {
        std::optional<Bytes> highest;
        for (; next != timeline.end() && column_of(*next) < static_cast<double>(column); ++next) {
            before = next->held.need();
            highest = std::max(highest.value_or(before), before);
        }
        const auto level = std::lround(ratio(highest.value_or(before), peak) * 7);
        line += (charset == Charset::utf8 ? blocks : letters).at(static_cast<std::size_t>(level));
    }
    return line;
}

}  // namespace highwater
