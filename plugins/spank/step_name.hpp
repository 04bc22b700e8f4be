// A step's name, as sacct gives it: srun's --job-name, or else the last part of its command's path.
//
// Slurm does not tell slurmstepd. That option also takes the place of the job's name in the step's
// SLURM_JOB_NAME, so an srun that has it says so, and passes the job's name on.
#pragma once

#include "common/sampler/step_setup.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

// In srun, once the step has its id.
void pass_on_step_name(spank_t spank);

// In slurmstepd. Sets the step's name and, if need be, corrects the job's.
void read_step_name(spank_t spank, Recording& recording);

}  // namespace highwater
