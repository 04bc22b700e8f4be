#include "cli/plot/step_lanes.hpp"

#include <algorithm>

#include "cli/plot/page.hpp"
#include "cli/shell/table.hpp"
#include "common/render/format.hpp"

namespace highwater::cli::plot {
namespace {

constexpr double lane_height = 20;
constexpr std::size_t most_lanes = 8;

struct Span {
    double from = 0;
    double to = 0;
};

struct StepLabel {
    std::string id;
    std::string name;
    Span place;
};

// Within the bar if it fits, and otherwise beside it.
StepLabel label_of(const StepBar& bar) {
    constexpr double gap = 4;
    const RunStep& step = *bar.step;
    StepLabel label{clipped(printable(step.id, Charset::utf8), 12), {}, {}};
    if (step.name && step.name != step.id) {
        label.name = clipped(printable(*step.name, Charset::utf8), 20);
    }
    const double width = svg::text_width(label.id + " " + label.name);
    double from = bar.from + gap;
    if (from + width > bar.to) {
        from = bar.to + gap + width < page_width ? bar.to + gap : bar.from - gap - width;
    }
    label.place = {from, from + width};
    return label;
}

// Returns the first lane in which the span was free, which it then takes.
std::optional<std::size_t> take_lane(std::vector<std::vector<Span>>& lanes, Span span) {
    const auto overlaps = [&](Span other) {
        return other.from + 1 < span.to && span.from + 1 < other.to;
    };
    for (std::size_t lane = 0; lane < most_lanes; ++lane) {
        if (lane == lanes.size()) lanes.emplace_back();
        if (std::ranges::any_of(lanes[lane], overlaps)) continue;
        lanes[lane].push_back(span);
        return lane;
    }
    return std::nullopt;
}

std::string_view bar_style(const StepBar& bar) {
    if (bar.step->kills.any()) return R"(fill="#fbe3d1" stroke="#d55e00" rx="2")";
    return bar.at_peak ? R"(fill="#d3e7f5" stroke="#0072b2" rx="2")"
                       : R"(fill="#f0f0f0" stroke="#8c8c8c" rx="2")";
}

}  // namespace

double draw_step_lanes(svg::Svg& svg, std::vector<StepBar> bars, std::uint64_t omitted,
                       double top) {
    // If there is not room for all, those that matter most have it.
    std::ranges::stable_sort(bars, std::greater{}, [](const StepBar& bar) {
        return std::tuple(bar.step->id == "batch", bar.at_peak, bar.step->kills.any());
    });
    std::vector<std::vector<Span>> lanes;
    for (const StepBar& bar : bars) {
        const StepLabel label = label_of(bar);
        const auto lane = take_lane(
            lanes, {std::min(bar.from, label.place.from), std::max(bar.to, label.place.to)});
        if (!lane) {
            ++omitted;
            continue;
        }
        const double y = top + lane_height * static_cast<double>(*lane);
        svg.box({bar.from, y}, {std::max(2.0, bar.to - bar.from), lane_height - 4}, bar_style(bar));
        svg.text({label.place.from, y + 12}, label.id, R"(font-size="12" font-weight="bold")");
        if (label.name.empty()) continue;
        svg.text({label.place.from + svg::text_width(label.id) + 4, y + 12}, label.name,
                 R"(font-size="12")");
    }
    if (!bars.empty()) svg.text({left - 8, top + 12}, "steps", R"(text-anchor="end")");
    const double bottom = top + lane_height * static_cast<double>(lanes.size()) + 12;
    if (omitted == 0) return bottom;
    svg.text({left, bottom}, "and " + counted(omitted, "more step"), quiet);
    return bottom + lane_height;
}

}  // namespace highwater::cli::plot
