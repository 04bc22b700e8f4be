#include "common/base/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace highwater {
namespace {

using Unit = std::pair<std::string_view, double>;

// The limit keeps every later conversion and sum far from overflow.
std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units,
                                     double most) {
    text = trim(text);
    const char* const end = text.data() + text.size();
    double amount = 0;
    const auto [stop, error] = std::from_chars(text.data(), end, amount, std::chars_format::fixed);
    if (error != std::errc{}) return std::nullopt;

    const std::string name = lower_case({stop, static_cast<std::size_t>(end - stop)});
    for (const auto& [unit, factor] : units) {
        if (unit == name && amount >= 0 && amount * factor <= most) return amount * factor;
    }
    return std::nullopt;
}

bool is_space(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

}  // namespace

std::string_view trim(std::string_view text) {
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
}

std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return lower;
}

std::string_view take_until(std::string_view& text, char separator) {
    const std::string_view head = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(head.size() + 1, text.size()));
    return head;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    while (!text.empty()) {
        if (const auto part = take_until(text, separator); !part.empty()) parts.push_back(part);
    }
    return parts;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) text.append(text.empty() ? "" : separator).append(part);
    return text;
}

std::string unescape(std::string_view text, std::string_view mark, int base) {
    std::string plain;
    while (!text.empty()) {
        const std::string_view head = text.substr(0, 4);
        const char* const end = head.data() + head.size();
        unsigned code = 0;
        const bool escaped = head.size() == 4 && head.starts_with(mark) &&
                             std::from_chars(&head[mark.size()], end, code, base).ptr == end;
        plain += escaped ? static_cast<char>(code) : text[0];
        text.remove_prefix(escaped ? head.size() : 1);
    }
    return plain;
}

Counters::Counters(std::string_view text) {
    lines_.reserve(64);
    while (!text.empty()) {
        const std::string_view line = take_until(text, '\n');
        std::size_t gap = 0;
        while (gap < line.size() && line[gap] != ' ' && line[gap] != ':') ++gap;
        if (gap < line.size()) lines_.emplace_back(line.substr(0, gap), line.substr(gap + 1));
    }
}

std::optional<std::uint64_t> Counters::number(std::string_view key) const {
    for (const auto& [name, value] : lines_) {
        if (name != key) continue;
        if (!value.ends_with(" kB")) return parse_number(value);
        const auto count = parse_number(value.substr(0, value.size() - 3));
        return count ? std::optional(kib(*count).count) : std::nullopt;
    }
    return std::nullopt;
}

std::optional<Bytes> Counters::bytes(std::string_view key) const {
    const auto count = number(key);
    return count ? std::optional(Bytes{*count}) : std::nullopt;
}

Bytes Counters::total(std::initializer_list<std::string_view> keys) const {
    Bytes sum;
    for (const auto key : keys) sum += bytes(key).value_or(Bytes{});
    return sum;
}

std::uint64_t Counters::sum_with_prefix(std::string_view prefix) const {
    std::uint64_t sum = 0;
    for (const auto& [name, value] : lines_) {
        if (name.starts_with(prefix)) sum += parse_number(value).value_or(0);
    }
    return sum;
}

std::optional<Milliseconds> parse_duration(std::string_view text) {
    constexpr double day = 864e5;
    const auto count = parse_quantity(
        text, {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}, {"d", day}},
        36500 * day);
    if (!count) return std::nullopt;
    return std::chrono::round<Milliseconds>(std::chrono::duration<double, std::milli>(*count));
}

std::string duration_text(Milliseconds time) {
    if (time < 1s) return fmt::format("{}ms", time.count());
    if (time < 1min) return fmt::format("{}s", time / 1s);
    if (time < 1h) return fmt::format("{}m{:02}s", time / 1min, time % 1min / 1s);
    if (time < 24h) return fmt::format("{}h{:02}m", time / 1h, time % 1h / 1min);
    return fmt::format("{}d{:02}h", time / 24h, time % 24h / 1h);
}

std::optional<Bytes> parse_size(std::string_view text) {
    const auto count = parse_quantity(
        text, {{"k", 0x1p10}, {"", 0x1p20}, {"m", 0x1p20}, {"g", 0x1p30}, {"t", 0x1p40}}, 0x1p60);
    if (!count) return std::nullopt;
    return Bytes{static_cast<std::uint64_t>(*count)};
}

}  // namespace highwater
