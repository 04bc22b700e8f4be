// The report of `show`. It has one layout, and leaves out the lines that its source cannot fill.
// It fits a screen at any number of nodes and steps.
#pragma once

#include "cli/jobs/found_job.hpp"
#include "common/advice/gpu_fit.hpp"
#include "common/render/report.hpp"

namespace highwater::cli {

// On one of the run's steps or, with none, on the whole job. The advice is always the job's.
// `smaller_gpu` is one of this cluster's that the job would have fitted.
Lines job_lines(const FoundJob& job, const RunStep* step, Charset charset,
                const std::optional<GpuType>& smaller_gpu = {});

}  // namespace highwater::cli
