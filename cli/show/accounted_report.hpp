// The report on a job as Slurm's accounting knows it: every node and step, but no timeline.
#pragma once

#include "cli/jobs/assessment.hpp"
#include "common/render/report.hpp"

namespace highwater::cli {

// On one of the job's steps or, with none, on the whole job.
Lines accounted_lines(const AccountedJob& job, const AccountedStep* step,
                      const Assessment& assessment, Charset charset);

}  // namespace highwater::cli
