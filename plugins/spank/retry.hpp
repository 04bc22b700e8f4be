// How a RetryPolicy gets from sbatch to each of the job's steps.
//
// sbatch leaves it in SLURM_SPANK_HIGHWATER_RETRY, which survives every --export. The batch step
// moves it to SLURM_HIGHWATER_RETRY and adds the job's id, so that no other job inherits it.
#pragma once

#include "common/advice/retry.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {

// In sbatch, salloc and srun, once the cli_filter plugin has had its turn.
void submit_retry_policy(spank_t spank);

// In slurmstepd. Of the user's text, only the sizes that can be parsed are kept.
RetryPolicy take_retry_policy(spank_t spank, const StepContext& step);

// In slurmstepd, before anything reads the job's request. sbatch sets SLURM_MEM_PER_GPU once and
// for all, so each srun of a job that has been given more would still get the first size.
void correct_mem_per_gpu(spank_t spank);

// In the Epilog of a job that may run again. On cgroup v1, Slurm leaves a job's memory cgroup
// behind if a process is slow to leave it. The kernel then refuses the next run's limit for being
// above the old one for memory and swap, so that the launch fails and the node is drained.
void remove_leftover_cgroup(spank_t spank);

}  // namespace highwater
