#include "cli/leak/table.hpp"
#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <tuple>
#include "common/base/encoding.hpp"
#include "common/base/spreadsheet.hpp"
#include "common/base/text.hpp"

namespace highwater::leak {
namespace {

using Text = std::string_view;
using Row = std::vector<std::string>;

constexpr std::size_t longest_title = 100;  // lines
constexpr std::size_t longest_header = 65536;

// "RSS (KiB)" and "rssKiB" are both "rsskib".
std::string key_of(Text name) {
    std::string key = lower_case(name);
    std::erase_if(key, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
    return key;
}

// A column of the table that has a meaning for us.
struct Heading {
    const Column* column = nullptr;
    double factor = 1;  // to bytes or seconds; 0 if the heading does not say
    std::size_t place = 0;
    std::optional<std::size_t> clock_place = std::nullopt;  // a time of day, beside a date
    std::vector<TableCell> cells = {};
};

std::optional<double> factor_of(Unit unit, Text suffix) {
    using enum Unit;
    if (suffix.empty()) return unit == count ? 1 : 0;
    // As in /proc and ps, a kB is 1024 bytes.
    static const std::vector<std::tuple<Unit, Text, double>> factors{
        {bytes, "b bytes", 1},       {bytes, "k kb kib", 0x1p10},
        {bytes, "m mb mib", 0x1p20}, {bytes, "g gb gib", 0x1p30},
        {seconds, "ms", 1e-3},       {seconds, "s sec secs seconds utc", 1},
        {seconds, "h hours", 3600},  {seconds, "min mins minutes", 60},
        {seconds, "d days", 86400}};
    for (const auto& [kind, names, factor] : factors) {
        if (kind == unit && std::ranges::count(split(names, ' '), suffix) > 0) return factor;
    }
    return std::nullopt;
}

std::optional<Heading> heading_of(Text name) {
    static const std::vector<std::pair<Text, Text>> synonyms{
        {"timestamp", "time"}, {"datetime", "time"}, {"date", "time"},
        {"elapsed", "time"},   {"seconds", "times"}, {"minutes", "timemin"},
        {"hours", "timeh"},    {"days", "timed"},    {"jobscompleted", "jobs"},
        {"jobcount", "jobs"},  {"vmrss", "rss"},     {"vmsize", "virtual"},
        {"vsz", "virtual"}};
    std::string key = key_of(name);
    for (const auto& [synonym, meaning] : synonyms) {
        if (key.starts_with(synonym)) key.replace(0, synonym.size(), meaning);
    }
    for (const Column& column : columns) {
        const std::string stem = key_of(column.name);
        if (!key.starts_with(stem)) continue;
        if (const auto factor = factor_of(column.unit, Text(key).substr(stem.size()))) {
            return Heading{&column, *factor};
        }
    }
    return std::nullopt;
}

bool is_axis(Field field) { return field == &Sample::jobs || field == &Sample::time; }
bool is_memory(Field field) { return field == &Sample::resident || field == &Sample::private_size; }

struct Header {
    Row names;
    char separator = ',';
    std::size_t line = 0;
};

bool names_both_kinds(const Row& names) {
    const auto has = [&](bool (*kind)(Field)) {
        return std::ranges::any_of(names, [&](const std::string& name) {
            const auto heading = heading_of(name);
            return heading && kind(heading->column->field);
        });
    };
    return has(is_axis) && has(is_memory);
}

// Takes the header, and any title above it.
Result<Header> take_header(Text& text) {
    for (std::size_t line = 1; line <= longest_title && !text.empty(); ++line) {
        Text candidate = take_until(text, '\n').substr(0, longest_header);
        if (candidate.starts_with('#')) candidate.remove_prefix(1);
        for (const char separator : {',', ';', '\t', '|', ' '}) {
            Text rest = candidate;
            Row names = take_row(rest, separator).value_or(Row{});
            // A title such as "rss against jobs" has both words too.
            const bool prose = separator == ' ' && names_both_kinds(names) &&
                               trim(text).find_first_of("0123456789") != 0;
            if (!prose && names_both_kinds(names)) return Header{std::move(names), separator, line};
        }
    }
    return fail(
        "line 1: no header here or below names the columns; call them jobs (or time) and "
        "rss_kib, rss_mib or rss_bytes, and save the table as CSV");
}

// A spreadsheet's errors start with #.
bool is_missing(const std::string& cell) {
    const std::string word = lower_case(cell);
    return word.find_first_not_of("-:=") == std::string::npos || word == "na" || word == "n/a" ||
           word.starts_with('#') || word == "nan" || word == "null" || word == "none";
}

// ps and top print CPU time as TIME and TIME+, in the form of a clock time. Nothing tells that from
// a real clock, so such a column is read only if it completes a column of dates.
bool may_be_cpu_time(const Row& names, const Row& first_row, std::size_t place) {
    const Text value = first_row[place];
    if (key_of(names[place]) != "time" || value.find(':') == Text::npos ||
        value.find_first_not_of("0123456789:.-") != Text::npos) {
        return false;
    }
    bool like_ps = names[place] == "TIME" || names[place].ends_with('+');
    for (std::size_t at = 0; at < names.size(); ++at) {
        if (key_of(names[at]) == "date" && first_row[at].find(':') == Text::npos) return false;
        like_ps = like_ps || key_of(names[at]) == "tty";
    }
    return like_ps;
}

Result<std::vector<Heading>> headings_of(const Header& header, const Row& first_row) {
    std::vector<Heading> headings;
    std::optional<TableCell> cpu_time;
    for (std::size_t place = 0; place < header.names.size(); ++place) {
        const TableCell name{header.line, header.names[place]};
        auto heading = heading_of(name.text);
        if (!heading) continue;
        heading->place = place;
        const auto twin = std::ranges::find(headings, heading->column, &Heading::column);
        if (may_be_cpu_time(header.names, first_row, place)) {
            cpu_time = name;
        } else if (heading->factor == 0 && heading->column->unit == Unit::bytes) {
            if (!is_memory(heading->column->field)) continue;
            return fail_at(name, fmt::format("names no unit; call the column {0}_kib, {0}_mib or "
                                             "{0}_bytes",
                                             heading->column->name));
        } else if (twin == headings.end()) {
            headings.push_back(*heading);
        } else if (key_of(header.names[twin->place]) == "date" && key_of(name.text) == "time") {
            twin->clock_place = place;
        } else {
            return fail_at(name,
                           fmt::format("and '{:.60}' are the same column; rename or remove one",
                                       header.names[twin->place]));
        }
    }
    const auto has_axis = [](const Heading& each) { return is_axis(each.column->field); };
    if (!cpu_time || std::ranges::any_of(headings, has_axis)) return headings;
    return fail_at(
        *cpu_time,
        "is how ps and top print CPU time, which is not the clock; add a column of jobs, dates or "
        "elapsed time (ps -o etimes), or call this one timestamp if it is the clock");
}

// Takes a row of the header's width. It has no cells if it is blank, a comment or the header again.
Result<Row> take_figures(Text& text, const Header& header, std::size_t line) {
    const TableCell whole_row{line, std::string(text.substr(0, text.find('\n')))};
    if (text.starts_with('#')) {
        take_until(text, '\n');
        return Row{};
    }
    auto row = take_row(text, header.separator);
    if (!row)
        return fail_at(whole_row, "opens a quote that does not close with its cell; close it");
    if (std::ranges::all_of(*row, is_missing) || row == header.names) return Row{};

    while (row->size() > header.names.size() && row->back().empty()) row->pop_back();
    if (row->size() > header.names.size()) {
        return fail_at(whole_row,
                       "has more cells than the header; put a cell that holds the separator in "
                       "quotes, or write numbers without thousands separators or decimal commas");
    }
    if (row->size() == 1 && !parse_number<double>(row->front())) {
        return fail_at(whole_row, "is not a row of the table; remove it, or start it with #");
    }
    row->resize(header.names.size());
    return std::move(*row);
}

void add_cell(Heading& heading, const Header& header, const Row& row, std::size_t line) {
    std::string cell = row[heading.place];
    if (is_missing(cell)) return;
    if (heading.clock_place) cell += " " + row[*heading.clock_place];

    // Under an hour, ps prints the elapsed time as MM:SS.
    if (header.names[heading.place] == "ELAPSED" && cell.size() == 5 && cell[2] == ':') {
        cell.insert(0, "0:");
    }
    heading.cells.push_back({line, std::move(cell)});
}

// The table's headings, each with the cells under it. There are none if the table has no rows.
Result<std::vector<Heading>> take_columns(Text text, const Header& header) {
    Result<std::vector<Heading>> headings;
    for (std::size_t next = header.line + 1; !text.empty();) {
        const std::size_t line = next;
        if (line - header.line > most_rows) {
            return fail(fmt::format("line {}: the table has over {} rows; keep the latest", line,
                                    most_rows));
        }
        const Text before = text;
        const auto row = take_figures(text, header, line);
        if (!row) return fail(row.error());
        const Text taken = before.substr(0, before.size() - text.size());
        next += static_cast<std::size_t>(std::ranges::count(taken, '\n'));
        if (row->empty()) continue;
        if (headings->empty()) headings = headings_of(header, *row);
        if (!headings) break;
        for (Heading& heading : *headings) add_cell(heading, header, *row, line);
    }
    return headings;
}

// Samples, each with the number of its line.
using Lines = std::vector<std::pair<std::size_t, Sample>>;

Result<Lines> to_samples(const std::vector<Heading>& headings) {
    DecimalMark mark;
    for (const Heading& heading : headings) {
        for (const TableCell& cell : heading.cells) mark.learn_from(cell.text);
    }
    std::map<std::size_t, Sample> by_line;
    for (const auto& [column, factor, place, clock_place, cells] : headings) {
        const bool is_time = column->unit == Unit::seconds;
        const auto values =
            is_time ? read_times(cells, factor, mark) : read_numbers(cells, factor <= 1024, mark);
        if (!values) return fail(values.error());
        for (std::size_t at = 0; at < cells.size(); ++at) {
            by_line[cells[at].line].*column->field = (*values)[at] * (is_time ? 1 : factor);
        }
    }
    Lines lines;
    for (const auto& [line, sample] : by_line) {
        const bool has_memory = sample.resident || sample.private_size;
        if (has_memory && (sample.jobs || sample.time)) lines.emplace_back(line, sample);
    }
    return lines;
}

// The first line on which `field` is less than before, in the same run of the process.
std::optional<std::size_t> first_fall(const Lines& lines, Field field) {
    const Sample* last = nullptr;
    for (const auto& [line, sample] : lines) {
        if (!(sample.*field)) continue;
        if (last != nullptr && sample.*field < last->*field && !restarted(*last, sample))
            return line;
        last = &sample;
    }
    return std::nullopt;
}

Result<std::vector<Sample>> oldest_first(Lines lines) {
    const Sample first = lines.front().second;
    const Sample last = lines.back().second;
    const Field axis = first.jobs ? &Sample::jobs : &Sample::time;
    const Field guide = first.time && last.time ? &Sample::time : axis;
    if (first.*guide > last.*guide && !first_fall({lines.rbegin(), lines.rend()}, guide)) {
        std::ranges::reverse(lines);
    }
    // The files of --save, which have start_ticks, are in order even if the clock was set back.
    const bool in_order = axis == &Sample::time && lines.front().second.started;
    if (const auto line = first_fall(lines, axis); line && !in_order) {
        return fail(
            fmt::format("line {}: the {} goes back, so the rows are out of order or the process "
                        "restarted; sort them, keep one run, or add a pid column",
                        *line, axis == &Sample::jobs ? "count of jobs" : "time"));
    }
    std::vector<Sample> samples(lines.size());
    std::ranges::transform(lines, samples.begin(), &Lines::value_type::second);
    return samples;
}

}  // namespace

Result<std::vector<Sample>> parse_table(Text bytes) {
    auto decoded = decoded_text(bytes);
    if (!decoded) return fail(decoded.error());
    simplify_separators(*decoded);
    Text text = *decoded;
    if (const auto zero = text.find('\0'); zero != Text::npos) {
        return fail(
            fmt::format("line {}: it has a zero byte, as a workbook or a compressed file does; "
                        "save the table as CSV in UTF-8",
                        1 + std::ranges::count(text.substr(0, zero), '\n')));
    }
    const auto header = take_header(text);
    if (!header) return fail(header.error());
    auto lines = take_columns(text, *header).and_then(to_samples);
    if (!lines) return fail(lines.error());
    if (!lines->empty()) return oldest_first(std::move(*lines));
    return fail(fmt::format("line {}: no row under this header has both its figures; add some",
                            header->line));
}

}  // namespace highwater::leak
