// How options get from srun, sbatch and salloc to the steps that they are meant for, and no others.
//
// Slurm's own way will not do. It leaves options in the environment, where a job that this one
// submits takes them for its own; it keeps only the last value of each; and it loses some under
// --export. So they also travel in two variables of ours, whose names begin with SLURM because
// only those survive --export=NONE:
//
//   SLURM_HIGHWATER_OPTIONS       those of the srun or sbatch that launches this step
//   SLURM_HIGHWATER_JOB_OPTIONS   "JOB,BATCH_NODE,OPTIONS": those of sbatch or salloc, for JOB's
//   steps
#pragma once

#include "plugins/spank/options.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {

// In the three commands: before Slurm reads the options, and after.
void drop_inherited_options();
void export_command_options(const UserOptions& options);

// On a node: the step's own options, given those that Slurm has handed over.
UserOptions take_step_options(spank_t spank, const StepContext& step, UserOptions from_slurm);

// The batch step tells the job's other steps what sbatch was given.
void export_batch_options(spank_t spank, const StepContext& batch, UserOptions options);

// Fills in what the step was not given itself. Returns whether the batch step will report on the
// whole job.
bool import_job_options(spank_t spank, const StepContext& step, UserOptions& options);

}  // namespace highwater
