#include "cli/leak/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/shell/paragraph.hpp"
#include "cli/shell/table.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"

namespace highwater::leak {
namespace {

std::string counted(double count, std::string_view noun) {
    return highwater::counted(static_cast<std::uint64_t>(std::clamp(count, 0.0, 1e18)), noun);
}

std::string long_time_text(double seconds) {
    constexpr double year = 365.25 * 86400;
    if (seconds >= 2 * year) return counted(seconds / year, "year");
    return duration_text(std::chrono::round<Milliseconds>(std::chrono::duration<double>(seconds)));
}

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

// A rate for each job, or for each hour. It has more digits than a size, to show its interval.
std::string pace_text(double rate, Unit unit, Axis axis) {
    double pace = axis == Axis::time ? rate * 3600 : rate;
    if (unit == Unit::count) return fmt::format("{:.{}f}", pace, std::abs(pace) < 9.9995 ? 3 : 0);
    if (std::abs(pace) < 1023.5) return fmt::format("{} B", std::llround(pace));
    std::string_view units = "KMGT";
    pace /= 1024;
    while (std::abs(pace) >= 1023.5 && units.size() > 1) {
        pace /= 1024;
        units.remove_prefix(1);
    }
    return fmt::format("{:.{}f}{}", pace, std::abs(pace) < 9.995 ? 2 : 1, units.front());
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

std::string forecast_text(const Forecast& forecast) {
    const std::string limit = size_text(forecast.limit);
    if (forecast.jobs == 0.0 || forecast.seconds == 0.0) return "is past " + limit + " already";
    std::vector<std::string> waits;
    if (forecast.jobs) waits.push_back(counted(std::ceil(*forecast.jobs), "more job"));
    if (forecast.seconds) waits.push_back(long_time_text(*forecast.seconds));
    return fmt::format("reaches {} in {}", limit, joined(waits, ", or "));
}

std::string growth_text(const Diagnosis& found) {
    const auto& points = found.memory().points;
    if (found.growth == 0) return "So far it has not grown.\n";
    const auto size = [](double bytes) { return amount_text(std::abs(bytes), Unit::bytes); };
    std::string text =
        fmt::format("So far it has {} by {}, from {} to {}", found.growth > 0 ? "grown" : "shrunk",
                    size(found.growth), size(points.front().y), size(points.back().y));
    if (found.span > 0) {
        text += fmt::format(": {} {}",
                            pace_text(std::abs(found.growth) / found.span, Unit::bytes, found.axis),
                            per(found.axis));
    }
    return text + ".\n";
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

// The verdict, the growth and the forecast. The lines after the first start with `indent`.
std::string summary(const Diagnosis& found, const cli::Terminal& terminal,
                    const std::string& indent = "") {
    using enum cli::Style;
    constexpr std::array styles{bold, good, bold, bad};
    std::string text = fmt::format(
        "{}: {}\n", printable(found.subject, terminal.charset),
        terminal.styled(headline(found), styles.at(static_cast<std::size_t>(found.verdict))));
    if (found.forecast && found.verdict != Verdict::too_early) {
        text += indent + "At this rate it " + forecast_text(*found.forecast) + ".\n";
    }
    if (found.memory().points.size() > 1) text += indent + growth_text(found);
    const std::string words = warning_for(found);
    return words.empty() ? text : text + indent + terminal.styled(words, warning) + "\n";
}

}  // namespace

std::string_view cure_for(const Diagnosis& diagnosis) {
    switch (diagnosis.cause) {
        case Cause::none:
            break;
        case Cause::memory:
            if (diagnosis.find(&Sample::in_use) != nullptr) {
                return "Malloc does not account for this growth: look for mmap calls, or a plugin "
                       "with an allocator of its own.";
            }
            return "From outside, fragmentation looks the same. For slurmd, add heapwatch=60 to "
                   "Highwater's line in plugstack.conf to tell them apart. To test a plugin, save "
                   "a run without it and compare with --baseline.";
        case Cause::allocations:
            return "Memory is allocated and never freed, which no malloc setting cures. To find "
                   "the plugin at fault, save a run without it and compare with --baseline.";
        case Cause::fragmentation:
            return "This is fragmentation: malloc keeps freed memory between blocks still in use. "
                   "Start the daemon with MALLOC_MMAP_THRESHOLD_=65536 in its environment, so that "
                   "large blocks go back to the kernel, and MALLOC_ARENA_MAX=2 if it has many "
                   "arenas.";
        case Cause::arenas:
            return "The virtual size grows with glibc's arenas, which reserve 64M each, use little "
                   "of it and stop at eight a core. That is no leak. To cap them, start the daemon "
                   "with MALLOC_ARENA_MAX=2 in its environment.";
        case Cause::descriptors:
            return "Descriptors are opened and never closed: ls -l /proc/PID/fd shows which.";
        case Cause::threads:
            return "Threads start and never end: ps -L -o comm,wchan -p PID shows where they wait.";
        case Cause::mappings:
            return "Mappings are made and never removed, as by threads that nobody joins: "
                   "/proc/PID/maps shows which.";
    }
    return {};
}

std::string headline(const Diagnosis& diagnosis) {
    const Series& deciding = diagnosis.deciding();
    const Axis axis = diagnosis.axis;
    const std::string_view verdict = verdict_text(diagnosis.verdict);
    const Rate rate = deciding.trend.rate.value_or(Rate{});
    if (diagnosis.verdict == Verdict::too_early) {
        return fmt::format("{}; it needs about {}", verdict, still_needed(deciding.trend, axis));
    }
    if (diagnosis.verdict == Verdict::leaking) {
        return fmt::format("{} {}", verdict, rate_text(rate, deciding, axis));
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
        amount_text(deciding.points.back().y, Unit::bytes),
        pace_text(std::max(rate.high, axis == Axis::jobs ? 1 : 1 / 3600.0), Unit::bytes, axis),
        per(axis));
}

std::string warning_for(const Diagnosis& diagnosis) {
    if (diagnosis.verdict != Verdict::too_early || !diagnosis.forecast) return {};
    return "Warning: at this rate it " + forecast_text(*diagnosis.forecast) +
           ", before a verdict can come.";
}

std::string progress_text(const Diagnosis& diagnosis) {
    return fmt::format(
        "{}{} over {}, now {}: {}", diagnosis.restarts > 0 ? "since a restart, " : "",
        highwater::counted(diagnosis.samples, "sample"), span_text(diagnosis.span, diagnosis.axis),
        amount_text(diagnosis.memory().points.back().y, Unit::bytes),
        verdict_text(diagnosis.verdict));
}

std::string report_text(const Diagnosis& diagnosis, const cli::Terminal& terminal) {
    std::string text = summary(diagnosis, terminal);
    text +=
        fmt::format("\n{} over {}:\n{}", counted(static_cast<double>(diagnosis.samples), "sample"),
                    span_text(diagnosis.span, diagnosis.axis), table_text(diagnosis));

    std::vector<std::string> paragraphs = diagnosis.notes;
    if (const auto cure = cure_for(diagnosis); !cure.empty()) paragraphs.emplace_back(cure);
    if (diagnosis.verdict == Verdict::leaking && diagnosis.deciding().unit == Unit::bytes &&
        !diagnosis.forecast) {
        paragraphs.emplace_back("Add --limit SIZE to learn when it will reach that size.");
    } else if (diagnosis.size_at_verdict && !diagnosis.has_limit) {
        paragraphs.push_back(
            fmt::format("At this rate it holds {} before a verdict can come. Add --limit SIZE to "
                        "be warned if that is too much.",
                        amount_text(*diagnosis.size_at_verdict, Unit::bytes)));
    }
    for (const std::string& paragraph : paragraphs) {
        text += "\n" + cli::wrapped(paragraph, "", std::min<std::size_t>(terminal.columns, 100));
    }
    return text;
}

std::string report_text(const Comparison& comparison, const cli::Terminal& terminal) {
    std::string finding = "It is too early to tell whether the plugin adds a leak.";
    if (comparison.plugin == PluginVerdict::adds_no_leak) {
        finding = comparison.with.verdict == Verdict::leaking
                      ? "The plugin adds no leak: the daemon leaks without it too."
                      : "The plugin adds no leak.";
    } else if (comparison.plugin == PluginVerdict::adds_a_leak) {
        finding = fmt::format("The plugin adds a leak of {}.",
                              rate_text(comparison.added.value_or(Rate{}),
                                        comparison.with.deciding(), comparison.with.axis));
    }
    const std::string indent(14, ' ');
    return terminal.styled(finding, cli::Style::bold) + "\n  with it,    " +
           summary(comparison.with, terminal, indent) + "  without it, " +
           summary(comparison.without, terminal, indent);
}

}  // namespace highwater::leak
