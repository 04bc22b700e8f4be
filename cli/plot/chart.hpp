// A job's memory over time, as a picture.
#pragma once

#include <string>

#include "cli/jobs/found_job.hpp"

namespace highwater::cli {

// An SVG document of the fullest node, with the peaks of any other nodes below it. It is of one
// step or, with none, of the whole job. It fails if nothing was sampled.
Result<std::string> draw_chart(const FoundJob& job, const RunStep* step);

}  // namespace highwater::cli
