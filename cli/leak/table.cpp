#include "cli/leak/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/leak/cells.hpp"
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

struct Heading {
    const Column* column = nullptr;
    double factor = 1;  // to bytes or seconds; 0 if the heading does not say
    std::size_t place = 0;
    std::optional<std::size_t> clock_place = std::nullopt;  // a time of day, beside a date
};

std::optional<double> factor_of(Unit unit, Text suffix) {
    struct Suffix {
        Unit unit;
        Text names;
        double factor;
    };
    // As in /proc and ps, a kB is 1024 bytes.
    constexpr std::array<Suffix, 9> suffixes{{{Unit::bytes, "b bytes", 1},
                                              {Unit::bytes, "k kb kib", 0x1p10},
                                              {Unit::bytes, "m mb mib", 0x1p20},
                                              {Unit::bytes, "g gb gib", 0x1p30},
                                              {Unit::seconds, "ms", 1e-3},
                                              {Unit::seconds, "s sec secs seconds utc", 1},
                                              {Unit::seconds, "min mins minutes", 60},
                                              {Unit::seconds, "h hours", 3600},
                                              {Unit::seconds, "d days", 86400}}};
    if (suffix.empty()) return unit == Unit::count ? 1 : 0;
    for (const Suffix& each : suffixes) {
        const auto names = split(each.names, ' ');
        if (each.unit == unit && std::ranges::count(names, suffix) > 0) return each.factor;
    }
    return std::nullopt;
}

std::optional<Heading> heading_of(Text name) {
    constexpr std::array<std::pair<Text, Text>, 13> synonyms{{{"timestamp", "time"},
                                                              {"datetime", "time"},
                                                              {"date", "time"},
                                                              {"elapsed", "time"},
                                                              {"seconds", "times"},
                                                              {"minutes", "timemin"},
                                                              {"hours", "timeh"},
                                                              {"days", "timed"},
                                                              {"jobscompleted", "jobs"},
                                                              {"jobcount", "jobs"},
                                                              {"vmrss", "rss"},
                                                              {"vmsize", "virtual"},
                                                              {"vsz", "virtual"}}};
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
bool is_memory(Field field) { return field == &Sample::resident || field == &Sample::owned; }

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
            Row names = take_row(rest, separator);
            // A title such as "rss against jobs" has both words too.
            const bool prose = separator == ' ' && names_both_kinds(names) &&
                               trim(text).find_first_of("0123456789") != 0;
            if (!prose && names_both_kinds(names)) return Header{std::move(names), separator, line};
        }
    }
    return fail(
        "line 1: no header here or below names the columns; add a line with jobs (or time) and "
        "rss_kib above the figures, and save the table as CSV");
}

Result<std::vector<Heading>> headings_of(const Header& header) {
    std::vector<Heading> headings;
    for (std::size_t place = 0; place < header.names.size(); ++place) {
        const Cell name{header.line, header.names[place]};
        auto heading = heading_of(name.text);
        if (!heading) continue;
        if (heading->factor == 0 && heading->column->unit == Unit::bytes) {
            if (!is_memory(heading->column->field)) continue;
            return fail_at(name, fmt::format("names no unit; call the column {0}_kib, {0}_mib or "
                                             "{0}_bytes",
                                             heading->column->name));
        }
        heading->place = place;
        const auto twin = std::ranges::find(headings, heading->column, &Heading::column);
        if (twin == headings.end()) {
            headings.push_back(*heading);
        } else if (key_of(header.names[twin->place]) == "date" && key_of(name.text) == "time") {
            twin->clock_place = place;
        } else {
            return fail_at(name, fmt::format("and '{}' are the same column; rename or remove one",
                                             header.names[twin->place]));
        }
    }
    return headings;
}

// A spreadsheet's errors start with #.
bool is_missing(const std::string& cell) {
    const std::string word = lower_case(cell);
    return word.find_first_not_of("-:=") == std::string::npos || word == "na" || word == "n/a" ||
           word.starts_with('#') || word == "nan" || word == "null" || word == "none";
}

// Gives the row the header's width. `text` is what it was read from.
Result<> fit_row(Row& row, std::size_t width, std::size_t line, Text text) {
    const Cell whole_row{line, std::string(text.substr(0, text.find('\n')))};
    if (std::ranges::count(text, '\n') > 1 && std::ranges::count(text, '"') % 2 != 0) {
        return fail_at(whole_row, "opens a quote that is never closed; close it");
    }
    while (row.size() > width && row.back().empty()) row.pop_back();
    if (row.size() > width) {
        return fail_at(whole_row,
                       "has more cells than the header; put a cell that holds the separator in "
                       "quotes, or write numbers without thousands separators");
    }
    if (row.size() == 1 && !parse_number<double>(row[0])) {
        return fail_at(whole_row, "is not a row of the table; remove it, or start it with #");
    }
    row.resize(width);
    return {};
}

// The cells under each heading.
Result<std::vector<std::vector<Cell>>> take_cells(Text text, const Header& header,
                                                  const std::vector<Heading>& headings) {
    std::vector<std::vector<Cell>> cells(headings.size());
    for (std::size_t next = header.line + 1; !text.empty();) {
        const std::size_t line = next;
        if (line - header.line > most_rows) {
            return fail(fmt::format("line {}: the table has over {} rows; keep the latest", line,
                                    most_rows));
        }
        const Text before = text;
        Row row = text.starts_with('#') ? Row{} : take_row(text, header.separator);
        if (row.empty()) take_until(text, '\n');
        const Text taken = before.substr(0, before.size() - text.size());
        next += static_cast<std::size_t>(std::ranges::count(taken, '\n'));
        if (std::ranges::all_of(row, is_missing) || row == header.names) continue;

        if (auto fitted = fit_row(row, header.names.size(), line, taken); !fitted)
            return fail(fitted.error());
        for (std::size_t at = 0; at < headings.size(); ++at) {
            std::string cell = row[headings[at].place];
            if (is_missing(cell)) continue;
            if (const auto clock = headings[at].clock_place) cell += " " + row[*clock];
            cells[at].push_back({line, std::move(cell)});
        }
    }
    return cells;
}

struct Numbered {
    std::size_t line = 0;
    Sample sample;
};

Result<std::vector<Numbered>> to_samples(const std::vector<std::vector<Cell>>& cells,
                                         const std::vector<Heading>& headings) {
    std::vector<std::size_t> lines;
    for (const auto& column : cells) {
        for (const Cell& cell : column) lines.push_back(cell.line);
    }
    std::ranges::sort(lines);
    lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
    std::vector<Numbered> rows;
    rows.reserve(lines.size());
    for (const std::size_t line : lines) rows.push_back({line, {}});

    const auto mark = decimal_mark_of(cells);
    for (std::size_t at = 0; at < headings.size(); ++at) {
        const Heading& heading = headings[at];
        const bool is_time = heading.column->unit == Unit::seconds;
        const auto values = is_time ? read_times(cells[at], heading.factor, mark)
                                    : read_numbers(cells[at], heading.factor <= 1024, mark);
        if (!values) return fail(values.error());
        auto row = rows.begin();
        for (std::size_t cell = 0; cell < values->size(); ++cell) {
            while (row->line < cells[at][cell].line) ++row;
            row->sample.*heading.column->field = (*values)[cell] * (is_time ? 1 : heading.factor);
        }
    }
    std::erase_if(rows, [](const Numbered& row) {
        return (!row.sample.resident && !row.sample.owned) ||
               (!row.sample.jobs && !row.sample.time);
    });
    return rows;
}

// The first row in which `field` is less than before, in the same run of the process.
const Numbered* first_fall(const std::vector<Numbered>& rows, Field field) {
    const Numbered* last = nullptr;
    for (const Numbered& row : rows) {
        if (!(row.sample.*field)) continue;
        if (last != nullptr && row.sample.*field < last->sample.*field &&
            !restarted(last->sample, row.sample)) {
            return &row;
        }
        last = &row;
    }
    return nullptr;
}

Result<> put_in_order(std::vector<Numbered>& rows) {
    const Field axis = rows.front().sample.jobs ? &Sample::jobs : &Sample::time;
    const Field guide = rows.front().sample.time && rows.back().sample.time ? &Sample::time : axis;
    if (rows.front().sample.*guide > rows.back().sample.*guide) {
        auto reversed = rows;
        std::ranges::reverse(reversed);
        if (first_fall(reversed, guide) == nullptr) rows = std::move(reversed);
    }
    const Numbered* fall = first_fall(rows, axis);
    // Our own files are in order whatever was done to the clock.
    if (fall == nullptr || (axis == &Sample::time && rows.front().sample.started)) return {};
    return fail(fmt::format(
        "line {}: the {} goes back, so the rows are out of order or the process restarted; sort "
        "them, keep one run, or add a pid column",
        fall->line, axis == &Sample::jobs ? "count of jobs" : "time"));
}

}  // namespace

Result<std::vector<Sample>> parse_table(Text bytes) {
    const std::string plain = plain_text(bytes);
    Text text = plain;
    const auto header = take_header(text);
    if (!header) return fail(header.error());
    const auto headings = headings_of(*header);
    if (!headings) return fail(headings.error());
    auto rows = take_cells(text, *header, *headings).and_then([&](const auto& cells) {
        return to_samples(cells, *headings);
    });
    if (!rows) return fail(rows.error());
    if (rows->empty()) {
        return fail(fmt::format("line {}: no row under this header has both its figures; add some",
                                header->line));
    }
    if (const auto ordered = put_in_order(*rows); !ordered) return fail(ordered.error());

    std::vector<Sample> samples;
    samples.reserve(rows->size());
    for (const Numbered& row : *rows) samples.push_back(row.sample);
    return samples;
}

}  // namespace highwater::leak
