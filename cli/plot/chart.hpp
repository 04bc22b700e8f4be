// A job's memory over time, as a picture.
#pragma once

#include <string>

#include "common/base/result.hpp"
#include "common/record/record.hpp"

namespace highwater::cli {

// An SVG document, of one step or with none of the whole job. It fails if nothing was sampled.
Result<std::string> draw_chart(const Record& record, const StepRecord* step);

}  // namespace highwater::cli
