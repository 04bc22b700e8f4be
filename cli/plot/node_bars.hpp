// Each node's need against its share, side by side.
#pragma once

#include "cli/jobs/node_spread.hpp"
#include "common/render/svg.hpp"

namespace highwater::cli::plot {

// Returns the y below what it drew.
double draw_node_bars(svg::Svg& svg, const NodeSpread& spread, double top);

}  // namespace highwater::cli::plot
