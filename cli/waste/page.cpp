#include "cli/waste/page.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/shell/calendar.hpp"
#include "cli/waste/report.hpp"
#include "cli/waste/table.hpp"
#include "common/render/svg.hpp"

namespace highwater::waste {
namespace {

using svg::escaped;

// The colours suit colour-blind readers.
constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Memory requested and needed</title>
<style>
body { font: 15px/1.45 Helvetica, Arial, sans-serif; color: #222; background: #fff;
       max-width: 1040px; margin: 2em auto; padding: 0 1em; print-color-adjust: exact }
h1 { font-size: 1.7em; margin-bottom: 0 }
h2 { font-size: 1.15em; margin: 1.8em 0 .4em }
.quiet, th, dt { color: #595959 }
.totals { display: flex; flex-wrap: wrap; gap: 1em; margin: 1.4em 0 }
.totals p { flex: 1 1 10em; margin: 0; padding: .8em 1em; background: #f4f4f4; border-radius: 6px }
.totals b { display: block; font-size: 1.8em }
.wide { overflow-x: auto }
svg { width: 100%; min-width: 640px; height: auto }
.needed { fill: #0072b2; background: #0072b2 }
.wasted { fill: #e69f00; background: #e69f00 }
.whole { fill: #999; background: #999 }
i { display: inline-block; width: .8em; height: .8em }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .35em .55em; border-bottom: 1px solid #ddd; text-align: right }
td { white-space: nowrap }
th::first-letter, dt::first-letter { text-transform: uppercase }
tr > :first-child, tr > :last-child { text-align: left }
td:last-child { white-space: normal; min-width: 16em }
.bar { display: flex; width: 8em }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .3em 1.2em }
dd { margin: 0 }
</style>
)";

struct Part {
    std::string_view style;
    double amount = 0;
};

// What was requested, in the parts that a bar shows.
std::vector<Part> parts_of(const Waste& waste) {
    return {{"needed", waste.needed},
            {"wasted", std::max(0.0, waste.wasted() - waste.whole_node_wasted)},
            {"whole", waste.whole_node_wasted}};
}

std::string totals_html(const Waste& total) {
    const auto card = [](const std::string& figure, const std::string& label) {
        return fmt::format("<p><b>{}</b>{}</p>\n", escaped(figure), escaped(label));
    };
    const auto share = [&](double part) { return percent_text(part, total.requested); };
    const auto idle_card = [&](const DeviceHours& hours, std::string_view unit) {
        if (hours.measured <= 0) return std::string();
        return card(
            amount_text(hours.idle()),
            fmt::format("{} idle, or {}", unit, percent_text(hours.idle(), hours.measured)));
    };
    return "<div class=\"totals\">\n" + card(amount_text(total.requested), "GiB-hours requested") +
           card(amount_text(total.needed), "needed, or " + share(total.needed)) +
           card(amount_text(total.wasted()), "wasted, or " + share(total.wasted())) +
           card(count_text(total.oom_jobs),
                fmt::format("of {} jobs ran out of memory", count_text(total.jobs))) +
           idle_card(total.cpus, "CPU-hours") + idle_card(total.gpus, "GPU-hours") + "</div>\n";
}

// A reader must not have to reach the notes to learn this.
std::string stock_warning_html(const Waste& total) {
    if (total.stock_jobs == 0) return {};
    return fmt::format(
        "<p>{} of this rests on the figures of Slurm's own plugins, which can be "
        "too high or too low.</p>\n",
        escaped(percent_text(total.stock_requested, total.requested)));
}

std::string weeks_chart(const Summary& summary) {
    constexpr svg::Point size{1040, 280};
    constexpr double left = 84;
    constexpr double top = 22;
    constexpr double bottom = 236;
    constexpr double label_width = 56;

    double most = 0;
    for (const auto& [monday, week] : summary.weeks) most = std::max(most, week.requested);
    const double step = svg::round_step(std::max(most / 5, 0.01));
    const auto steps = static_cast<int>(std::ceil(most / step));
    const double scale = (bottom - top) / (steps * step);
    svg::Svg chart;
    for (int line = 0; line <= steps; ++line) {
        const double y = bottom - line * step * scale;
        chart.line({left, y}, {size.x, y}, R"(stroke="#dddddd")");
        chart.text({left - 8, y + 4}, amount_text(line * step), R"(text-anchor="end")");
    }

    const double width = (size.x - left) / static_cast<double>(summary.weeks.size());
    const double bar = std::min(0.7 * width, 90.0);
    double centre = left + width / 2;
    double next_label = 0;
    for (const auto& [monday, week] : summary.weeks) {
        double y = bottom;
        for (const Part& part : parts_of(week)) {
            y -= part.amount * scale;
            chart.box({centre - bar / 2, y}, {bar, part.amount * scale},
                      fmt::format(R"(class="{}")", part.style));
        }
        constexpr const char* centred = R"(text-anchor="middle")";
        if (width >= 34 && week.requested > 0) {
            chart.text({centre, y - 6}, percent_text(week.wasted(), week.requested), centred);
        }
        if (centre >= next_label && centre + label_width / 2 <= size.x) {
            chart.text({centre, bottom + 18}, cli::time_text(monday, "%e %b"), centred);
            next_label = centre + label_width;
        }
        const bool in_part =
            monday < summary.period.from || cli::week_start(monday, 1) > summary.period.to;
        if (in_part && width >= 34) chart.text({centre, bottom + 35}, "in part", centred);
        centre += width;
    }
    return chart.document(size, "GiB-hours needed and wasted, by week");
}

std::string weeks_html(const Summary& summary) {
    const bool any_whole = summary.total.whole_node_jobs > 0;
    return fmt::format(R"(<h2>By week</h2>
<p class="quiet">GiB-hours, by the week in which each job ended. A percentage is the week's waste.<br>
<i class="needed"></i> needed &ensp; <i class="wasted"></i> wasted{}</p>
<div class="wide">{}</div>
)",
                       any_whole ? R"( &ensp; <i class="whole"></i> wasted on whole nodes)" : "",
                       weeks_chart(summary));
}

std::string bar_html(const Waste& waste, double longest) {
    std::string html = R"(<div class="bar">)";
    for (const Part& part : parts_of(waste)) {
        html += fmt::format(R"(<i class="{}" style="width: {:.1f}%"></i>)", part.style,
                            100 * part.amount / longest);
    }
    return html + "</div>";
}

std::string groups_html(const Summary& summary, std::size_t most) {
    const auto rows = group_rows(summary, most, Charset::utf8);
    double longest = 0;
    for (const Group& group : summary.groups) longest = std::max(longest, group.waste.requested);

    std::string html =
        fmt::format(R"(<h2>The most waste by {}, in {})", summary.by, unit_of(summary.sort)) +
        "</h2>\n<div class=\"wide\"><table>\n";
    for (std::size_t row = 0; row < rows.size(); ++row) {
        const auto cell = [&](const std::string& inside) {
            return fmt::format("<{0}>{1}</{0}>", row == 0 ? "th" : "td", inside);
        };
        html += "<tr>" + cell(escaped(rows[row].front()));
        html +=
            cell(row > 0 && longest > 0 ? bar_html(summary.groups[row - 1].waste, longest) : "");
        for (std::size_t at = 1; at < rows[row].size(); ++at) html += cell(escaped(rows[row][at]));
        html += "</tr>\n";
    }
    html += "</table></div>\n";
    const std::string rest = left_out_text(summary, most);
    return rest.empty() ? html : html + "<p class=\"quiet\">" + escaped(rest) + ".</p>\n";
}

std::string notes_html(const Summary& summary) {
    auto notes = notes_on(summary);
    notes.insert(
        notes.begin(),
        {{"GiB-hour", "1 GiB of memory, reserved for one hour"},
         {"CPU-h, GPU-h",
          "one CPU or one GPU, reserved for one hour. Other amounts are GiB-hours."},
         {"needed", "each job's peak on its fullest node, for all its nodes and all its time"},
         {"next time",
          "the option of sbatch that covers every run of that job name, with headroom. A larger "
          "input will need more."}});
    std::string html = "<h2>About these figures</h2>\n<dl>\n";
    for (const auto& [label, text] : notes) {
        html += fmt::format("<dt>{}</dt><dd>{}</dd>\n", label, escaped(text));
    }
    return html + "</dl>\n";
}

}  // namespace

std::string summary_page(const Summary& summary, std::size_t most, const std::string& scope) {
    std::string html(page_head);
    html += fmt::format("<h1>{}</h1>\n<p class=\"quiet\">Memory of the {}{}{}</p>\n",
                        escaped(headline(summary)), escaped(period_text(summary.period)),
                        scope.empty() ? "" : "; ", escaped(scope));
    if (summary.total.requested > 0) {
        html +=
            totals_html(summary.total) + stock_warning_html(summary.total) + weeks_html(summary);
    }
    if (!summary.groups.empty()) html += groups_html(summary, most);
    return html + notes_html(summary) +
           "<p class=\"quiet\">From Slurm's accounting, by Highwater " HIGHWATER_VERSION
           "</p>\n</html>\n";
}

}  // namespace highwater::waste
