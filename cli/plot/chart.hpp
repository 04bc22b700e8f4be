// A job's memory over time, as a picture.
#pragma once

#include <string>

#include "cli/jobs/node_spread.hpp"
#include "common/advice/advice.hpp"

namespace highwater::cli {

// An SVG document, of one step or with none of the whole job. It fails if nothing was sampled.
Result<std::string> draw_chart(const Record& record, const StepRecord* step);

// The same for the fullest node, with the peaks of all the nodes below it.
Result<std::string> draw_chart(const NodeSpread& spread, const std::optional<Advice>& advice);

}  // namespace highwater::cli
