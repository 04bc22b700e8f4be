// What the parts of the picture have in common.
#pragma once

#include <string_view>

#include "common/render/svg.hpp"

namespace highwater::cli::plot {

constexpr double page_width = 880;
constexpr double left = 72;
constexpr double right = page_width - 28;

constexpr std::string_view quiet = R"(fill="#595959")";

// Returns the x at which the next one can start.
inline double draw_legend_entry(svg::Svg& svg, svg::Point at, std::string_view name,
                                std::string_view fill) {
    svg.box({at.x, at.y - 11}, {12, 12}, fill);
    svg.text({at.x + 17, at.y}, name);
    return at.x + svg::text_width(name) + 32;
}

}  // namespace highwater::cli::plot
