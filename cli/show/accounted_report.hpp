// The report on a job as Slurm's accounting knows it: every node and step, but no timeline.
#pragma once

#include "common/advice/advice.hpp"
#include "common/render/report.hpp"

namespace highwater::cli {

// On one of the job's steps or, with none, on the whole job. The advice is always the job's.
Lines accounted_lines(const JobRecord& job, const StepRecord* step,
                      const std::optional<Advice>& advice, Charset charset);

}  // namespace highwater::cli
