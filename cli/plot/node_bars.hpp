// Each node's need against its share, side by side.
#pragma once

#include "cli/jobs/spread.hpp"
#include "common/render/svg.hpp"

namespace highwater::cli::plot {

// Returns the y below what it drew.
double draw_node_bars(svg::Svg& svg, const Spread& spread, double top);

}  // namespace highwater::cli::plot
