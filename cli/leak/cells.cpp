#include "cli/leak/cells.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "common/base/text.hpp"

namespace highwater::leak {
namespace {

using Text = std::string_view;
using Values = std::vector<double>;

constexpr Text digits = "0123456789";

bool all_digits(Text text) { return !text.empty() && text.find_first_not_of(digits) == Text::npos; }

// Names and figures are ASCII, so nothing else needs to survive.
std::string from_utf16(Text bytes, bool big_endian) {
    std::string text;
    for (; bytes.size() >= 2; bytes.remove_prefix(2)) {
        const unsigned code = static_cast<unsigned char>(bytes[big_endian ? 0 : 1]) * 256U +
                              static_cast<unsigned char>(bytes[big_endian ? 1 : 0]);
        const bool space = code == 0xA0 || code == 0x2009 || code == 0x202F;
        const char other = space ? ' ' : '?';
        text += code < 0x80 ? static_cast<char>(code) : other;
    }
    return text;
}

// `mark` is the decimal mark. The other mark, a space or an apostrophe may group the thousands.
std::optional<double> number_with(Text text, char mark) {
    if (text.starts_with('+') || text.starts_with('\'')) text.remove_prefix(1);
    const std::size_t end = std::min(text.find(mark), text.find_first_of("eE"));
    Text whole = text.substr(0, end);
    const Text group_marks = mark == '.' ? ", '" : ". '";

    std::string plain;
    for (bool first = true; !whole.empty(); first = false) {
        const Text group = whole.substr(0, whole.find_first_of(group_marks));
        const bool last = group.size() == whole.size();
        const bool fits =
            first ? last || (group.size() <= 3 && !group.starts_with('0')) : group.size() == 3;
        if (!all_digits(group) || !fits || whole.size() == group.size() + 1) return std::nullopt;
        plain += group;
        whole.remove_prefix(group.size() + (last ? 0 : 1));
    }
    if (end != Text::npos) plain += text.substr(end);
    if (mark == ',' && plain.find('.') != std::string::npos) return std::nullopt;
    std::ranges::replace(plain, mark, '.');
    const auto value = parse_number<double>(plain);
    return value < 1e18 ? value : std::nullopt;
}

// One way to read a column, and how far it got.
using Reading = Values;

template <class Parse>
Reading read_with(const std::vector<Cell>& cells, const Parse& parse) {
    Reading values;
    for (const Cell& cell : cells) {
        const std::optional<double> value = parse(cell.text);
        if (!value) break;
        values.push_back(*value);
    }
    return values;
}

// The readings that take the whole column must agree.
Result<Values> agreed(const std::vector<Cell>& cells, std::vector<Reading> readings,
                      Text unreadable, Text ambiguous) {
    Reading& furthest = *std::ranges::max_element(readings, {}, &Reading::size);
    if (furthest.size() < cells.size()) return fail_at(cells[furthest.size()], unreadable);
    for (const Reading& other : readings) {
        if (other.size() < cells.size() || other == furthest) continue;
        const auto first = std::ranges::mismatch(other, furthest).in1 - other.begin();
        return fail_at(cells[static_cast<std::size_t>(first)], ambiguous);
    }
    return std::move(furthest);
}

// "7:05", "103:05:09.25" or Slurm's "2-07:05:09".
std::optional<double> elapsed(Text text) {
    double days = 0;
    if (text.find('-') != Text::npos) {
        const auto count = parse_number<std::uint16_t>(take_until(text, '-'));
        if (!count) return std::nullopt;
        days = *count;
    }
    const auto hours = parse_number<std::uint32_t>(take_until(text, ':'));
    const auto minutes = parse_number<std::uint8_t>(take_until(text, ':'));
    const auto seconds = text.empty() ? 0.0 : number_with(text, '.');
    if (!hours || !minutes || !seconds || *minutes > 59 || *seconds >= 61) return std::nullopt;
    return ((days * 24 + *hours) * 60 + *minutes) * 60 + *seconds;
}

// What follows a date: nothing, or a clock time with perhaps AM or PM, and a zone.
std::optional<double> time_of_day(Text rest) {
    if (rest.starts_with('T') || rest.starts_with(',') || rest.starts_with('_')) {
        rest.remove_prefix(1);
    }
    rest = trim(rest);
    if (rest.empty()) return 0;
    const Text clock = rest.substr(0, rest.find_first_not_of("0123456789:."));
    const auto reading = elapsed(clock);
    if (!reading || *reading > 86400) return std::nullopt;
    double seconds = *reading;

    const std::string tail = lower_case(trim(rest.substr(clock.size())));
    Text zone = tail;
    if (zone.starts_with("am") || zone.starts_with("pm")) {
        seconds = std::fmod(seconds, 43200) + (zone.starts_with("pm") ? 43200 : 0);
        zone = trim(zone.substr(2));
    }
    if (zone.empty() || zone == "z" || zone == "utc" || zone == "gmt") return seconds;
    std::tm offset{};
    const char* end = strptime(std::string(zone).c_str(), "%z", &offset);
    if (end == nullptr) return std::nullopt;
    return seconds - static_cast<double>(offset.tm_gmtoff);
}

std::optional<double> date_with(const std::string& text, const char* format) {
    std::tm parts{};
    const char* rest = strptime(text.c_str(), format, &parts);
    if (rest == nullptr || parts.tm_year < 70) return std::nullopt;
    const int day = parts.tm_mday;
    const std::time_t midnight = timegm(&parts);
    const auto since = time_of_day(rest);
    if (!since || parts.tm_mday != day) return std::nullopt;  // 30 February
    return static_cast<double>(midnight) + *since;
}

// What date(1) prints. The zone's name says nothing certain, and is passed over.
std::optional<double> printed_by_date(const std::string& text) {
    const auto words = split(text, ' ');
    if (words.size() != 5 && words.size() != 6) return std::nullopt;
    return date_with(fmt::format("{} {} {} {}", words[1], words[2], words.back(), words[3]),
                     "%b %d %Y");
}

}  // namespace

tl::unexpected<Error> fail_at(const Cell& cell, Text complaint) {
    return fail(fmt::format("line {}: '{}' {}", cell.line, cell.text.substr(0, 60), complaint));
}

std::string plain_text(Text bytes) {
    std::string narrow;
    const bool marked = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
    if (marked || (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0))) {
        narrow = from_utf16(bytes.substr(marked ? 2 : 0), bytes[0] == '\xFE' || bytes[0] == 0);
        bytes = narrow;
    }
    // A mark can stand in the middle, where two files were joined.
    constexpr std::array<std::pair<Text, Text>, 8> replacements{{{"\r\r\n", "\n"},
                                                                 {"\r\n", "\n"},
                                                                 {"\r", "\n"},
                                                                 {"\xEF\xBB\xBF", ""},
                                                                 {"\xC2\xA0", " "},
                                                                 {"\xE2\x80\x89", " "},
                                                                 {"\xE2\x80\xAF", " "},
                                                                 {"\xE2\x80\x99", "'"}}};
    std::string text;
    text.reserve(bytes.size());
    while (!bytes.empty()) {
        std::pair change{bytes.substr(0, 1), bytes.substr(0, 1)};
        if (bytes[0] == '\r' || static_cast<unsigned char>(bytes[0]) >= 0x80) {
            const auto* found = std::ranges::find_if(
                replacements, [&](const auto& each) { return bytes.starts_with(each.first); });
            if (found != replacements.end()) change = *found;
        }
        text += change.second;
        bytes.remove_prefix(change.first.size());
    }
    return text;
}

std::vector<std::string> take_row(Text& text, char separator) {
    constexpr std::size_t most_cells = 4096;  // any more run together in the last
    std::vector<std::string> cells(1);
    bool quoted = false;
    while (!text.empty()) {
        const char letter = text.front();
        text.remove_prefix(1);
        std::string& cell = cells.back();
        const bool blank = letter == ' ' || letter == '\t';
        if (quoted && letter == '"' && text.starts_with('"')) {
            cell += letter;
            text.remove_prefix(1);
        } else if (letter == '"' && (quoted || cell.empty())) {
            quoted = !quoted;
        } else if (!quoted && letter == '\n') {
            break;
        } else if (!quoted && (separator == ' ' ? blank && !cell.empty() : letter == separator) &&
                   cells.size() < most_cells) {
            cells.emplace_back();
        } else if (!blank || !cell.empty()) {
            cell += letter;
        }
    }
    for (std::string& cell : cells) cell.resize(cell.find_last_not_of(" \t\n") + 1);
    if (separator == ' ' && cells.size() > 1 && cells.back().empty()) cells.pop_back();
    return cells;
}

std::optional<char> decimal_mark_of(const std::vector<std::vector<Cell>>& by_column) {
    std::optional<char> shown;
    for (const auto& column : by_column) {
        for (const Cell& cell : column) {
            if (all_digits(cell.text)) continue;
            const bool with_point = number_with(cell.text, '.').has_value();
            if (with_point == number_with(cell.text, ',').has_value()) continue;
            const char mark = with_point ? '.' : ',';
            if (shown.value_or(mark) != mark) return std::nullopt;
            shown = mark;
        }
    }
    return shown;
}

Result<Values> read_numbers(const std::vector<Cell>& cells, bool whole,
                            std::optional<char> decimal_mark) {
    Reading with_point = read_with(cells, [](Text text) { return number_with(text, '.'); });
    Reading with_comma = read_with(cells, [](Text text) { return number_with(text, ','); });

    // 6,252 of a thing that is counted is six thousand, and 1.125 of one that is not is a fraction.
    const Text doubtful = whole ? "." : ",";
    const bool plain = std::ranges::none_of(
        cells, [&](const Cell& cell) { return cell.text.find(doubtful) != std::string::npos; });
    if (plain && with_point.size() == cells.size()) return with_point;
    if (decimal_mark == ',' && with_comma.size() == cells.size()) return with_comma;
    // 13.500 KiB is no process's size, so beside 1.5 hours it still is not a fraction.
    if (decimal_mark == '.' && !whole && with_point.size() == cells.size()) return with_point;
    return agreed(cells, {std::move(with_point), std::move(with_comma)},
                  "is not a number like the others in its column; write it as 1234 or 1234.5, or "
                  "remove the row",
                  "could have a thousands separator or a decimal mark; write the column without "
                  "thousands separators");
}

Result<Values> read_times(const std::vector<Cell>& cells, double unit,
                          std::optional<char> decimal_mark) {
    if (cells.empty()) return Values{};
    if (number_with(cells[0].text, '.') || number_with(cells[0].text, ',')) {
        return read_numbers(cells, false, decimal_mark)
            .and_then([&](Values values) -> Result<Values> {
                const auto is_date = [](double days) {
                    return days > 36526 && days < 55000;
                };  // 2000 to 2050
                if (unit == 0 && std::ranges::all_of(values, is_date)) {
                    return fail_at(cells[0],
                                   "could be seconds or a spreadsheet's date; call the column "
                                   "seconds or days");
                }
                // No count of seconds is as large as today's count of milliseconds.
                const double guess = values[0] > 1e11 ? 1e-3 : 1;
                for (double& value : values) value *= unit == 0 ? guess : unit;
                return values;
            });
    }

    std::vector<Reading> readings{read_with(cells, elapsed), read_with(cells, printed_by_date)};
    for (const char* format :
         {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y",
          "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y",
          "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%a %d %b %Y"}) {
        readings.push_back(
            read_with(cells, [&](const std::string& text) { return date_with(text, format); }));
    }
    return agreed(cells, std::move(readings),
                  "is not a time like the others in its column; write it as 2025-03-31 14:05:00 or "
                  "in seconds, or remove the row",
                  "could have the day or the month first; write dates as 2025-03-31");
}

}  // namespace highwater::leak
