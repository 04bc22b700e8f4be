// The first line of every report on a run, whatever its source.
#pragma once

#include <string>

#include "common/facts/run.hpp"

namespace highwater {

// "job 5 on n[1-2]", "step 5.0 on n1 (1 of 2 nodes)" or, outside Slurm, "the command on laptop".
// With no step it is about the whole run. Neither function's text is printable yet.
std::string subject_of(const Run& run, const RunStep* step);

// "job 5 on n[1-2] needed 121M on n2, 24% of the 500M requested a node".
std::string headline_of(const Run& run, const RunStep* step);

}  // namespace highwater
