// Slurm gives sbatch's options to the batch step alone. What the job's other steps should know of
// them travels in its environment.
#pragma once

#include "plugins/spank/options.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {

void export_batch_options(spank_t spank, const StepContext& batch, const UserOptions& options);

// Fills in what the step was not given itself. Returns whether the batch step will report on the
// whole job.
bool import_batch_options(spank_t spank, const StepContext& step, UserOptions& options);

}  // namespace highwater
