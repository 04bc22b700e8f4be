#include "common/base/spreadsheet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/spirit/home/x3.hpp>
#include <cstring>
#include <ctime>

#include "common/base/text.hpp"

namespace highwater {
namespace {

namespace x3 = boost::spirit::x3;
using Text = std::string_view;
using Numbers = std::vector<double>;

// `mark` is the decimal mark. The other mark, a space or an apostrophe may group the thousands.
std::optional<double> number_with(Text text, char mark) {
    const char other = mark == '.' ? ',' : '.';
    const auto digit = x3::char_('0', '9');
    const auto group = (x3::lit(other) | ' ' | '\'') >> x3::repeat(3)[digit];
    const auto whole = (!x3::lit('0') >> x3::repeat(1, 3)[digit] >> +group) | *digit;
    const auto number = -x3::char_("+'") >> whole >> -(x3::lit(mark) >> *digit) >>
                        -(x3::char_("eE") >> x3::int_) >> x3::eoi;
    if (!x3::parse(text.begin(), text.end(), number)) return std::nullopt;

    std::string plain(text);
    std::erase_if(plain, [&](char c) { return c == other || c == ' ' || c == '\'' || c == '+'; });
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

// A date in this format, which a time of day and a zone may follow.
std::optional<double> date_with(const std::string& text, const char* format) {
    std::tm parts{};
    const char* rest = strptime(text.c_str(), format, &parts);
    if (rest == nullptr || parts.tm_year < 70) return std::nullopt;
    const auto take_any = [&](std::initializer_list<const char*> formats) {
        for (const char* each : formats) {
            if (const char* end = strptime(rest, each, &parts)) return end;
        }
        return rest;
    };
    rest += std::strspn(rest, "T,_ ");
    rest = take_any({"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"});
    double fraction = 0;  // strptime has no field for it
    if (*rest == '.') rest = std::from_chars(rest, text.c_str() + text.size(), fraction).ptr;
    rest = take_any({" %z", " UTC", " GMT"});

    const std::tm written = parts;
    const std::time_t seconds = timegm(&parts) - written.tm_gmtoff;
    if (*rest != '\0' || parts.tm_mday != written.tm_mday) return std::nullopt;  // as 30 February
    return static_cast<double>(seconds) + fraction;
}

}  // namespace

tl::unexpected<Error> fail_at(const TableCell& cell, Text complaint) {
    return fail(fmt::format("line {}: '{}' {}", cell.line, cell.text.substr(0, 60), complaint));
}

void simplify_separators(std::string& text) {
    for (const Text space : {"\u00A0", "\u2009", "\u202F"}) boost::replace_all(text, space, " ");
    boost::replace_all(text, "\u2019", "'");
}

std::optional<std::vector<std::string>> take_row(Text& text, char separator) {
    constexpr std::size_t most_cells = 4096;
    std::vector<std::string> cells;
    const auto add = [&](auto& context) {
        const Text written(x3::_attr(context).begin(), x3::_attr(context).end());
        if (cells.size() == most_cells || (separator == ' ' && written.empty())) return;
        const Text cell = trim(written);
        cells.emplace_back(cell.starts_with('"') && cell.size() > 1
                               ? trim(cell.substr(1, cell.size() - 2))
                               : cell);
    };
    const auto between = x3::lit(separator) | (x3::eps(separator == ' ') >> '\t');
    const auto padding = *(x3::char_(" \t") - between);
    const auto quoted = padding >> +('"' >> *~x3::char_('"') >> '"') >> padding;
    const auto plain = !(padding >> '"') >> *(~x3::char_('\n') - between);
    const auto row = x3::raw[quoted | plain][add] % between >> (x3::lit('\n') | x3::eoi);
    const char* rest = text.data();
    if (!x3::parse(rest, text.data() + text.size(), row)) return std::nullopt;
    text.remove_prefix(static_cast<std::size_t>(rest - text.data()));
    return cells;
}

void DecimalMark::learn_from(Text cell) {
    if (cell.find_first_of(".,") == Text::npos) return;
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

    std::vector<Numbers> readings{read_with(cells, clock_seconds)};
    // The last two are what date(1) prints. strptime passes over the zone's name.
    for (const char* format :
         {"%Y-%m-%d", "%Y/%m/%d",     "%Y.%m.%d",    "%d.%m.%Y",       "%d.%m.%y",
          "%d/%m/%Y", "%m/%d/%Y",     "%d/%m/%y",    "%m/%d/%y",       "%d-%m-%Y",
          "%m-%d-%Y", "%d-%b-%Y",     "%d-%b-%y",    "%d %b %Y",       "%b %d, %Y",
          "%b %d %Y", "%a, %d %b %Y", "%a %d %b %Y", "%a %b %d %T %Y", "%a %b %d %T %Z %Y"}) {
        readings.push_back(
            read_with(cells, [&](const std::string& text) { return date_with(text, format); }));
    }
    return agreed(cells, std::move(readings),
                  "is not a time like the others in its column; write it as 2025-03-31 14:05:00 or "
                  "in seconds, or remove the row",
                  "could have the day or the month first; write dates as 2025-03-31");
}

}  // namespace highwater
