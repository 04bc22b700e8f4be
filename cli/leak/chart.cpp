// A daemon's memory against jobs or time, as a picture.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/leak/report.hpp"
#include "common/render/svg.hpp"

namespace highwater::leak {
namespace {

constexpr double picture_width = 860;
constexpr double plot_left = 70;
constexpr double plot_right = picture_width - 30;
constexpr double line_height = 20;
constexpr double plot_height = 320;
constexpr std::size_t most_dots = 600;
constexpr std::string_view grid = R"(stroke="#dddddd")";
constexpr std::string_view mid_anchored = R"(text-anchor="middle")";

std::vector<svg::Tick> ticks_across(double span, Axis axis) {
    if (axis == Axis::time)
        return svg::time_ticks(Milliseconds(std::llround(std::min(span, 1e12) * 1000)));
    const double decade = std::pow(10, std::floor(std::log10(span)));
    const double step = std::max(1.0, span < 3 * decade ? decade / 2 : decade);
    std::vector<svg::Tick> ticks;
    for (int count = 0; count * step <= span; ++count) {
        ticks.push_back({count * step, fmt::format("{:.0f}", count * step)});
    }
    return ticks;
}

struct Frame {
    double bottom = 0;
    double span = 1;
    double most = 1;

    [[nodiscard]] svg::Point at(double x, double y) const {
        return {plot_left + (plot_right - plot_left) * x / span, bottom - plot_height * y / most};
    }
};

void draw_trace(svg::Svg& svg, const Frame& frame, const Series& series, std::string_view colour) {
    const auto& points = series.points;
    const double origin = points.front().x;
    const std::string fill = fmt::format(R"(fill="{}")", colour);
    for (std::size_t at = 0; at < points.size(); at += points.size() / most_dots + 1) {
        svg.dot(frame.at(points[at].x - origin, points[at].y), 2, fill);
    }
    if (series.trend.verdict != Verdict::leaking || !series.trend.rate) return;

    // The leak alone, without the warm-up, through the middle of the latest fifth.
    const std::size_t latest = std::max<std::size_t>(points.size() / 5, 1);
    const double slope = series.trend.rate->estimate;
    double start = 0;
    for (std::size_t at = points.size() - latest; at < points.size(); ++at) {
        start += (points[at].y - slope * (points[at].x - origin)) / static_cast<double>(latest);
    }
    const double from = std::max(0.0, -start / slope);
    const double to = points.back().x - origin;
    svg.line(frame.at(from, start + slope * from), frame.at(to, start + slope * to),
             fmt::format(R"(stroke="{}" stroke-dasharray="6 4")", colour));
}

}  // namespace

std::string draw_runs(const std::vector<const Diagnosis*>& runs) {
    constexpr std::array<std::string_view, 4> colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7"};
    const Axis axis = runs.front()->axis;
    struct Trace {
        std::string label;
        const Series* series;
    };
    std::vector<Trace> traces;
    for (const Diagnosis* run : runs) {
        traces.push_back({run->subject + ": " + headline(*run), &run->memory()});
        if (const Series* in_use = run->find(&Sample::in_use)) {
            traces.push_back({"of which in use, by malloc's own count", in_use});
        }
    }

    Frame frame;
    frame.bottom = line_height * static_cast<double>(traces.size() + 2) + plot_height;
    for (const Trace& trace : traces) {
        const auto& points = trace.series->points;
        frame.span = std::max(frame.span, points.back().x - points.front().x);
        frame.most = std::max(frame.most, std::ranges::max(points, {}, &Point::y).y);
    }
    const auto sizes = svg::size_ticks(scaled(Bytes{1}, frame.most));
    frame.most = sizes.back().value;

    svg::Svg svg;
    for (const svg::Tick& tick : sizes) {
        const svg::Point start = frame.at(0, tick.value);
        svg.line(start, {plot_right, start.y}, grid);
        svg.text({plot_left - 8, start.y + 4}, tick.label, R"(text-anchor="end")");
    }
    for (const svg::Tick& tick : ticks_across(frame.span, axis)) {
        const svg::Point foot = frame.at(tick.value, 0);
        svg.line(foot, {foot.x, foot.y + 5}, grid);
        svg.text({foot.x, foot.y + line_height}, tick.label, mid_anchored);
    }
    svg.text({(plot_left + plot_right) / 2, frame.bottom + 2 * line_height},
             axis == Axis::jobs ? "jobs since the first sample" : "time since the first sample",
             mid_anchored);
    for (std::size_t at = 0; at < traces.size(); ++at) {
        const double y = line_height * static_cast<double>(at + 1) + 4;
        svg.dot({plot_left + 4, y - 4}, 4, fmt::format(R"(fill="{}")", colours.at(at)));
        svg.text({plot_left + 16, y}, traces[at].label);
        draw_trace(svg, frame, *traces[at].series, colours.at(at));
    }
    return svg.document({picture_width, frame.bottom + 3 * line_height}, traces.front().label);
}

}  // namespace highwater::leak
