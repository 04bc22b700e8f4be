#include "cli/plot/node_bars.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/plot/page.hpp"
#include "cli/shell/table.hpp"
#include "common/render/format.hpp"

namespace highwater::cli::plot {
namespace {

constexpr double bars_height = 130;
constexpr std::size_t most_named_nodes = 10;

constexpr std::string_view need_fill = R"(fill="#0072b2")";
constexpr std::string_view killed_fill = R"(fill="#d55e00")";
constexpr std::string_view share_fill = R"(fill="#e4e4e4")";

// A share far above every need would flatten them, so it is cut off.
std::vector<svg::Tick> ticks_for(const std::vector<Record>& nodes) {
    const Bytes need = estimate_of(largest_node(nodes).usage).value_or(Bytes{});
    Bytes most = need;
    for (const Record& node : nodes) {
        if (node.job.requested <= need * 10) keep_larger(most, node.job.requested.value_or(need));
    }
    return svg::size_ticks(most);
}

std::string node_label(const Record& node, std::size_t width) {
    return fmt::format("{} {}", clipped(printable(node.job.node, Charset::utf8), width),
                       size_cell(estimate_of(node.usage)));
}

}  // namespace

double draw_node_bars(svg::Svg& svg, const NodeSpread& spread, double top) {
    const auto& nodes = spread.nodes;
    svg.text({left, top + 16}, fmt::format("The peak on each of {} nodes", nodes.size()),
             R"(font-size="15" font-weight="bold")");
    svg.text({left, top + 35}, clipped(spread.imbalance_text(), 120), quiet);
    const auto ticks = ticks_for(nodes);
    Bytes largest_share;
    for (const Record& node : nodes)
        keep_larger(largest_share, node.job.requested.value_or(Bytes{}));
    std::string rest = "the rest of its share";
    if (ratio(largest_share, Bytes{1}) > ticks.back().value) {
        rest += fmt::format(", which goes above this scale to {}", mem_option_text(largest_share));
    }
    double legend = draw_legend_entry(svg, {left, top + 57}, "need", need_fill);
    legend = draw_legend_entry(svg, {legend, top + 57}, rest, share_fill);
    if (std::ranges::any_of(nodes, [](const Record& node) { return node.usage.oom_kills > 0U; })) {
        draw_legend_entry(svg, {legend, top + 57}, "need, with an OOM kill", killed_fill);
    }

    const double base = top + 76 + bars_height;
    const auto height_of = [&](double bytes) {
        return bars_height * std::min(1.0, bytes / ticks.back().value);
    };
    for (const svg::Tick& tick : ticks) {
        const double y = base - height_of(tick.value);
        svg.line({left, y}, {right, y}, R"(stroke="#ebebeb")");
        svg.text({left - 8, y + 4}, tick.label, R"(text-anchor="end")");
    }

    const double slot = (right - left) / static_cast<double>(nodes.size());
    const double width = slot > 6 ? std::min(0.8 * slot, 90.0) : slot + 0.5;  // thin ones touch
    double middle = left + slot / 2;
    for (const Record& node : nodes) {
        const auto draw_bar = [&](const std::optional<Bytes>& size, std::string_view fill) {
            const double height = height_of(ratio(size.value_or(Bytes{}), Bytes{1}));
            svg.box({middle - width / 2, base - height}, {width, height}, fill);
        };
        draw_bar(node.job.requested, share_fill);
        draw_bar(estimate_of(node.usage), node.usage.oom_kills > 0U ? killed_fill : need_fill);
        if (nodes.size() <= most_named_nodes) {
            svg.text({middle, base + 17}, node_label(node, most_named_nodes * 5 / nodes.size()),
                     R"(text-anchor="middle")");
        }
        middle += slot;
    }
    svg.line({left, base}, {right, base}, R"(stroke="#595959")");
    if (nodes.size() > most_named_nodes) {
        svg.text({left, base + 17}, "fullest: " + node_label(nodes.front(), 30));
        svg.text({right, base + 17}, "emptiest: " + node_label(nodes.back(), 30),
                 R"(text-anchor="end")");
    }
    return base + 32;
}

}  // namespace highwater::cli::plot
