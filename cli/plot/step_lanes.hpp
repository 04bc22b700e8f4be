// A job's steps, as labelled bars under the time axis.
#pragma once

#include <vector>

#include "common/facts/run.hpp"
#include "common/render/svg.hpp"

namespace highwater::cli::plot {

struct StepBar {
    const RunStep* step = nullptr;
    double from = 0;
    double to = 0;
    bool at_peak = false;
};

// `omitted` more steps are not in the record. Returns the y below what it drew.
double draw_step_lanes(svg::Svg& svg, std::vector<StepBar> bars, std::uint64_t omitted, double top);

}  // namespace highwater::cli::plot
