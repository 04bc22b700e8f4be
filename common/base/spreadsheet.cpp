#include "common/base/spreadsheet.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <ctime>

#include "common/base/text.hpp"

namespace highwater {
namespace {

using Text = std::string_view;
using Numbers = std::vector<double>;

bool only_digits(Text text) {
    return !text.empty() && text.find_first_not_of("0123456789") == Text::npos;
}

std::string from_utf16(std::string bytes, bool big_endian) {
    std::string text(2 * bytes.size(), '\0');
    char* in = bytes.data();
    char* out = text.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = text.size();
    iconv_t converter = iconv_open("UTF-8//IGNORE", big_endian ? "UTF-16BE" : "UTF-16LE");
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
    return text.substr(0, text.size() - out_left);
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
        if (!only_digits(group) || !fits || whole.size() == group.size() + 1) return std::nullopt;
        plain += group;
        whole.remove_prefix(group.size() + (last ? 0 : 1));
    }
    if (end != Text::npos) plain += text.substr(end);
    if (mark == ',' && plain.find('.') != std::string::npos) return std::nullopt;
    std::ranges::replace(plain, mark, '.');
    const auto value = parse_number<double>(plain);
    return value < 1e18 ? value : std::nullopt;
}

// The values of the cells, up to the first that `parse` cannot read.
template <class Parse>
Numbers read_with(const std::vector<TableCell>& cells, const Parse& parse) {
    Numbers values;
    for (const TableCell& cell : cells) {
        const std::optional<double> value = parse(cell.text);
        if (!value) break;
        values.push_back(*value);
    }
    return values;
}

// Of several ways to read a column, one must read every cell, and all that do must agree.
Result<Numbers> agreed(const std::vector<TableCell>& cells, std::vector<Numbers> readings,
                       Text unreadable, Text ambiguous) {
    Numbers& furthest = *std::ranges::max_element(readings, {}, &Numbers::size);
    if (furthest.size() < cells.size()) return fail_at(cells[furthest.size()], unreadable);
    for (const Numbers& other : readings) {
        if (other.size() < cells.size() || other == furthest) continue;
        const auto first = std::ranges::mismatch(other, furthest).in1 - other.begin();
        return fail_at(cells[static_cast<std::size_t>(first)], ambiguous);
    }
    return std::move(furthest);
}

// "7:05", "103:05:09.25" or Slurm's "2-07:05:09".
std::optional<double> clock_seconds(Text text) {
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
    const auto reading = clock_seconds(clock);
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

tl::unexpected<Error> fail_at(const TableCell& cell, Text complaint) {
    return fail(fmt::format("line {}: '{}' {}", cell.line, cell.text.substr(0, 60), complaint));
}

std::string plain_text(Text bytes) {
    std::string text(bytes);
    // UTF-16 starts with a byte order mark, or else with an ASCII letter, half of which is zero.
    const bool marked = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
    if (marked || (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0))) {
        text = from_utf16(std::move(text), bytes[0] == '\xFE' || bytes[0] == 0);
    }
    for (const Text end : {"\r\r\n", "\r\n", "\r"}) boost::replace_all(text, end, "\n");
    for (const Text space : {"\u00A0", "\u2009", "\u202F"}) boost::replace_all(text, space, " ");
    boost::replace_all(text, "\u2019", "'");
    boost::replace_all(text, "\uFEFF", "");  // also in the middle, where two files were joined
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

void DecimalMark::learn_from(Text cell) {
    if (only_digits(cell)) return;
    const bool with_point = number_with(cell, '.').has_value();
    if (with_point != number_with(cell, ',').has_value()) (with_point ? point : comma) = true;
}

Result<Numbers> read_numbers(const std::vector<TableCell>& cells, bool whole, DecimalMark mark) {
    Numbers with_point = read_with(cells, [](Text text) { return number_with(text, '.'); });
    Numbers with_comma = read_with(cells, [](Text text) { return number_with(text, ','); });

    // In a column of whole numbers 6,252 is six thousand. In any other, 1.125 is a fraction.
    const Text doubtful = whole ? "." : ",";
    const bool plain = std::ranges::none_of(cells, [&](const TableCell& cell) {
        return cell.text.find(doubtful) != std::string::npos;
    });
    if (plain && with_point.size() == cells.size()) return with_point;
    if (mark.comma && !mark.point && with_comma.size() == cells.size()) return with_comma;
    // Not for whole numbers: 13.500 KiB stays in doubt, even if another column has 1.5 hours.
    if (mark.point && !mark.comma && !whole && with_point.size() == cells.size()) return with_point;
    return agreed(cells, {std::move(with_point), std::move(with_comma)},
                  "is not a number like the others in its column; write it as 1234 or 1234.5, or "
                  "remove the row",
                  "could have a thousands separator or a decimal mark; write the column without "
                  "thousands separators");
}

Result<Numbers> read_times(const std::vector<TableCell>& cells, double unit, DecimalMark mark) {
    if (cells.empty()) return Numbers{};
    if (number_with(cells[0].text, '.') || number_with(cells[0].text, ',')) {
        auto values = read_numbers(cells, false, mark);
        if (!values) return values;
        // Spreadsheets write a date as days since 1900. These are the years 2000 to 2050.
        const auto is_date = [](double days) { return days > 36526 && days < 55000; };
        if (unit == 0 && std::ranges::all_of(*values, is_date)) {
            return fail_at(
                cells[0],
                "could be seconds or a spreadsheet's date; call the column seconds or days");
        }
        // A number this large can only be milliseconds since 1970.
        if (unit == 0) unit = values->front() > 1e11 ? 1e-3 : 1;
        for (double& value : *values) value *= unit;
        return values;
    }

    std::vector<Numbers> readings{read_with(cells, clock_seconds),
                                  read_with(cells, printed_by_date)};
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

}  // namespace highwater
