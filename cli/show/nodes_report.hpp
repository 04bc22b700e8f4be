// The report on a job from the records of all its nodes. It fits a screen at any number of them.
#pragma once

#include "cli/jobs/node_spread.hpp"
#include "cli/jobs/whole_job.hpp"
#include "common/render/report.hpp"

namespace highwater::cli {

// Without the advice.
Lines nodes_lines(const WholeJob& whole, const NodeSpread& spread, Charset charset);

}  // namespace highwater::cli
