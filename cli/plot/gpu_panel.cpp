#include "cli/plot/gpu_panel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/plot/page.hpp"
#include "cli/shell/table.hpp"
#include "common/facts/gpus.hpp"
#include "common/record/gpus.hpp"
#include "common/render/format.hpp"

namespace highwater::cli::plot {
namespace {

constexpr double gpu_plot_height = 130;
constexpr double gpu_legend_row = 18;

// Okabe and Ito's palette. Cards beyond these are left out, the emptiest first.
constexpr std::array<std::string_view, 8> gpu_colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                                      "#56b4e9", "#d55e00", "#222222", "#f0e442"};

std::string gpu_legend_text(const GpuUse& gpu) {
    std::string text = fmt::format("card {}", gpu.index);
    if (gpu.name) text += " (" + shortened(*gpu.name, 40, Charset::utf8) + ")";
    if (was_never_used(gpu)) return text + " was never used";
    const auto peak = known_peak(gpu);
    if (!peak) return text + " was not measured";
    text += fmt::format(" held {}{}", gpu.stale ? "at least " : "", size_text(*peak));
    if (gpu.total) text += " of " + size_text(*gpu.total);
    if (gpu.looks_reserved) text += ", which looks like a reservation";
    if (has_unlisted_memory(gpu)) text += ", beside unlisted memory";
    return text;
}

std::vector<const GpuUse*> gpus_to_draw(const std::vector<GpuUse>& gpus) {
    std::vector<const GpuUse*> drawn;
    drawn.reserve(gpus.size());
    for (const GpuUse& gpu : gpus) drawn.push_back(&gpu);
    std::ranges::stable_sort(drawn, std::greater{}, &GpuUse::peak);
    drawn.resize(std::min(drawn.size(), gpu_colours.size()));
    std::ranges::sort(drawn);
    return drawn;
}

// A card far larger than what was held would flatten the lines, so it stays off the scale.
std::vector<svg::Tick> gpu_ticks(const std::vector<GpuUse>& gpus) {
    const Bytes peak = known_peak(gpus).value_or(Bytes{});
    Bytes most = peak;
    for (const GpuUse& gpu : gpus) {
        if (gpu.total <= peak * 10) keep_larger(most, gpu.total.value_or(peak));
    }
    return svg::size_ticks(most);
}

}  // namespace

double draw_gpu_panel(svg::Svg& svg, const std::vector<GpuUse>& gpus, WallTime start, WallTime end,
                      double top) {
    if (std::ranges::all_of(gpus, [](const GpuUse& gpu) { return gpu.timeline.empty(); }))
        return top;
    svg.text({left, top + 16}, "Held on each GPU", R"(font-size="15" font-weight="bold")");

    const auto ticks = gpu_ticks(gpus);
    const double base = top + 34 + gpu_plot_height;
    const auto x_at = [&](double seconds) {
        return left + (right - left) * std::clamp(seconds / in_seconds(end - start), 0.0, 1.0);
    };
    const auto y_at = [&](double bytes) {
        return base - gpu_plot_height * std::min(1.0, bytes / ticks.back().value);
    };
    for (const svg::Tick& tick : ticks) {
        const double y = y_at(tick.value);
        svg.line({left, y}, {right, y}, R"(stroke="#ebebeb")");
        svg.text({left - 8, y + 4}, tick.label, R"(text-anchor="end")");
    }
    for (const svg::Tick& tick : svg::time_ticks(end - start)) {
        svg.text({x_at(tick.value), base + 18}, tick.label, R"(text-anchor="middle")");
    }
    svg.line({left, base}, {right, base}, R"(stroke="#595959")");

    const auto drawn = gpus_to_draw(gpus);
    double row = base + 42;
    for (std::size_t at = 0; at < drawn.size(); ++at) {
        const std::string_view colour = gpu_colours.at(at);
        draw_legend_entry(svg, {left, row}, gpu_legend_text(*drawn[at]),
                          fmt::format(R"(fill="{}")", colour));

        // A reading stands until the next.
        std::vector<svg::Point> points;
        for (const GpuMoment& moment : drawn[at]->timeline) {
            const double x = x_at(in_seconds(moment.time - start));
            if (!points.empty()) points.push_back({x, points.back().y});
            points.push_back({x, y_at(ratio(moment.held, Bytes{1}))});
        }
        if (points.size() == 1) svg.dot(points.front(), 2, fmt::format(R"(fill="{}")", colour));
        if (points.size() > 1) {
            svg.path(points, fmt::format(R"(stroke="{}" stroke-width="2")", colour));
        }
        row += gpu_legend_row;
    }
    if (drawn.size() == gpus.size()) return row;
    svg.text({left, row}, "and " + counted(gpus.size() - drawn.size(), "emptier card"), quiet);
    return row + gpu_legend_row;
}

}  // namespace highwater::cli::plot
