// The small parsing tools that every reader shares.
#pragma once

#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/units.hpp"

namespace highwater {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// Removes the text up to and including the first separator, and returns it less the separator.
std::string_view take_until(std::string_view& text, char separator);

// The parts between separators. Empty parts are left out.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);

// Undoes the kernel's escapes of four characters: `mark`, then a byte's number in `base`.
std::string unescape(std::string_view text, std::string_view mark, int base);

// The whole text as one decimal number, with white space around it at most.
template <class Integer = std::uint64_t>
std::optional<Integer> parse_number(std::string_view text) {
    text = trim(text);
    Integer value{};
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc{} || stop != end) return std::nullopt;
    return value;
}

// Looks up "key value" lines, as in memory.stat, and "Key: value kB" lines, as in /proc.
// It keeps views of the text. Lines of any other shape are skipped.
class Counters {
public:
    explicit Counters(std::string_view text);

    [[nodiscard]] std::optional<std::uint64_t> number(std::string_view key) const;
    [[nodiscard]] std::optional<Bytes> bytes(std::string_view key) const;

    // For counters that older kernels lack because they lack the thing counted.
    [[nodiscard]] Bytes total(std::initializer_list<std::string_view> keys) const;

    [[nodiscard]] std::uint64_t sum_with_prefix(std::string_view prefix) const;

private:
    std::vector<std::pair<std::string_view, std::string_view>> lines_;
};

// "250ms", "1.5s", "10m", "2h" or "7d". A bare number is in seconds.
std::optional<Milliseconds> parse_duration(std::string_view text);

// "250ms", "42s", "3m05s", "2h10m", "3d04h".
std::string duration_text(Milliseconds time);

// "512K", "64M", "1.5G" or "2T", in powers of 1024. A bare number is in MiB, as in Slurm.
std::optional<Bytes> parse_size(std::string_view text);

}  // namespace highwater
