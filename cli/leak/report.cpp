#include "cli/leak/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/shell/paragraph.hpp"
#include "cli/shell/table.hpp"
#include "common/base/text.hpp"

namespace highwater::leak {
namespace {

using cli::wrapped;

std::string counted(double count, std::string_view noun) {
    return cli::counted(static_cast<std::uint64_t>(std::clamp(count, 0.0, 1e18)), noun);
}

std::string long_time_text(double seconds) {
    constexpr double year = 365.25 * 86400;
    if (seconds >= 2 * year) return counted(seconds / year, "year");
    return duration_text(std::chrono::round<Milliseconds>(std::chrono::duration<double>(seconds)));
}

// A rate for each job, or for each hour. It has more digits than a size, to show its interval.
std::string pace_text(double rate, Unit unit, Axis axis) {
    double pace = axis == Axis::time ? rate * 3600 : rate;
    if (unit == Unit::count) return fmt::format("{:.{}f}", pace, std::abs(pace) < 10 ? 3 : 0);
    if (std::abs(pace) < 1023.5) return fmt::format("{} B", std::llround(pace));
    std::string_view units = "KMGT";
    pace /= 1024;
    while (std::abs(pace) >= 1023.5 && units.size() > 1) {
        pace /= 1024;
        units.remove_prefix(1);
    }
    return fmt::format("{:.{}f}{}", pace, std::abs(pace) < 10 ? 2 : 1, units.front());
}

std::string_view per(Axis axis) { return axis == Axis::jobs ? "a job" : "an hour"; }

std::string rate_text(const Rate& rate, const Series& series, Axis axis) {
    const auto pace = [&](double value) { return pace_text(value, series.unit, axis); };
    const std::string noun = series.unit == Unit::count ? fmt::format(" {}", series.name) : "";
    return fmt::format("{}{} {} (95% interval {} to {})", pace(rate.estimate), noun, per(axis),
                       pace(rate.low), pace(rate.high));
}

std::string still_needed(const Trend& trend, Axis axis) {
    std::vector<std::string> needs;
    if (trend.more_points > 0) {
        needs.push_back(counted(static_cast<double>(trend.more_points), "more sample"));
    }
    if (trend.more_span > 0) {
        const double more = std::ceil(trend.more_span);
        needs.push_back(axis == Axis::jobs ? counted(more, "more job")
                                           : long_time_text(more) + " more");
    }
    return joined(needs, " and ");
}

cli::Style style_of(Verdict verdict) {
    if (verdict == Verdict::leaking) return cli::Style::bad;
    return verdict == Verdict::steady ? cli::Style::good : cli::Style::bold;
}

std::string forecast_text(const Forecast& forecast) {
    const std::string limit = size_text(forecast.limit);
    if (forecast.jobs == 0.0 || forecast.seconds == 0.0) return "It is past " + limit + " already.";
    std::vector<std::string> waits;
    if (forecast.jobs) waits.push_back(counted(std::ceil(*forecast.jobs), "more job"));
    if (forecast.seconds) waits.push_back(long_time_text(*forecast.seconds));
    return fmt::format("At this rate it reaches {} in {}.", limit, joined(waits, ", or "));
}

std::string table_text(const Diagnosis& diagnosis) {
    constexpr std::string_view row = "  {:<12} {:>7} {:>7} {:>9}  {}\n";
    std::string text = fmt::format(row, "", "first", "last", per(diagnosis.axis), "trend");
    for (const Series& series : diagnosis.series) {
        const Trend& trend = series.trend;
        text += fmt::format(
            row, series.name, amount_text(series.points.front().y, series.unit),
            amount_text(series.points.back().y, series.unit),
            trend.rate ? pace_text(trend.rate->estimate, series.unit, diagnosis.axis) : "-",
            trend.verdict == Verdict::leaking ? "keeps growing" : verdict_text(trend.verdict));
    }
    return text;
}

std::string first_line(const Diagnosis& diagnosis, std::string_view subject,
                       const cli::Terminal& terminal) {
    return fmt::format("{}: {}\n", printable(subject, terminal.charset),
                       terminal.styled(headline(diagnosis), style_of(diagnosis.verdict)));
}

}  // namespace

std::string_view verdict_text(Verdict verdict) {
    constexpr std::array<std::string_view, 4> words{"too early to tell", "steady", "warming up",
                                                    "leaking"};
    return words.at(static_cast<std::size_t>(verdict));
}

std::string amount_text(double amount, Unit unit) {
    return unit == Unit::bytes ? size_text(scaled(Bytes{1}, amount))
                               : fmt::format("{:.0f}", amount);
}

std::string span_text(double span, Axis axis) {
    return axis == Axis::jobs ? counted(span, "job") : long_time_text(span);
}

std::string headline(const Diagnosis& diagnosis) {
    const Series& evidence = diagnosis.evidence();
    const Axis axis = diagnosis.axis;
    const std::string_view verdict = verdict_text(diagnosis.verdict);
    const Rate rate = evidence.trend.rate.value_or(Rate{});
    if (diagnosis.verdict == Verdict::too_early) {
        return fmt::format("{}; it needs about {}", verdict, still_needed(evidence.trend, axis));
    }
    if (diagnosis.verdict == Verdict::leaking) {
        return fmt::format("{} {}", verdict, rate_text(rate, evidence, axis));
    }
    if (diagnosis.cause == Cause::fragmentation) {
        const Rate growth = diagnosis.memory().trend.rate.value_or(Rate{});
        return fmt::format("{} in the bytes it uses, but fragmentation adds {} {}", verdict,
                           pace_text(growth.estimate, Unit::bytes, axis), per(axis));
    }
    if (diagnosis.verdict == Verdict::warming_up) {
        return fmt::format("{}; it lately grew by {} {}, but is levelling off", verdict,
                           pace_text(rate.estimate, Unit::bytes, axis), per(axis));
    }
    return fmt::format(
        "{} at {}; any growth is under {} {}", verdict,
        amount_text(evidence.points.back().y, Unit::bytes),
        pace_text(std::max(rate.high, axis == Axis::jobs ? 1 : 1 / 3600.0), Unit::bytes, axis),
        per(axis));
}

std::string report_text(const Diagnosis& diagnosis, std::string_view subject,
                        const cli::Terminal& terminal) {
    std::string text = first_line(diagnosis, subject, terminal);
    if (diagnosis.forecast) text += forecast_text(*diagnosis.forecast) + "\n";
    text +=
        fmt::format("\n{} over {}:\n{}", counted(static_cast<double>(diagnosis.samples), "sample"),
                    span_text(diagnosis.span, diagnosis.axis), table_text(diagnosis));

    std::vector<std::string> paragraphs = diagnosis.notes;
    if (const auto cure = cure_for(diagnosis); !cure.empty()) paragraphs.emplace_back(cure);
    if (diagnosis.verdict == Verdict::leaking && diagnosis.evidence().unit == Unit::bytes &&
        !diagnosis.forecast) {
        paragraphs.emplace_back("Add --limit SIZE to learn when it will reach that size.");
    }
    for (const std::string& paragraph : paragraphs) {
        text += "\n" + wrapped(paragraph, "", std::min<std::size_t>(terminal.columns, 100));
    }
    return text;
}

std::string report_text(const Comparison& comparison, std::string_view subject,
                        std::string_view baseline, const cli::Terminal& terminal) {
    std::string finding = "It is too early to tell whether the plugin adds a leak.";
    if (comparison.blame == Blame::adds_no_leak) {
        finding = comparison.with.verdict == Verdict::leaking
                      ? "The plugin adds no leak: the daemon leaks without it too."
                      : "The plugin adds no leak.";
    } else if (comparison.blame == Blame::adds_a_leak) {
        finding = fmt::format("The plugin adds a leak of {}.",
                              rate_text(comparison.added.value_or(Rate{}),
                                        comparison.with.evidence(), comparison.with.axis));
    }
    return terminal.styled(finding, cli::Style::bold) + "\n  with it,    " +
           first_line(comparison.with, subject, terminal) + "  without it, " +
           first_line(comparison.without, baseline, terminal);
}

}  // namespace highwater::leak
