// What a job held on each GPU of one node, over time.
#pragma once

#include <vector>

#include "common/model/gpu_use.hpp"
#include "common/render/svg.hpp"

namespace highwater::cli::plot {

// The time axis runs from `start` to `end`, as the one above it does. It draws nothing if no card
// has a timeline. Returns the y below what it drew.
double draw_gpu_panel(svg::Svg& svg, const std::vector<GpuUse>& gpus, WallTime start, WallTime end,
                      double top);

}  // namespace highwater::cli::plot
