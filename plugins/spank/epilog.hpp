// The job_epilog hook, which slurmd runs in a process of its own before the Epilog script.
#pragma once

#include "common/settings.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

// Has the job's folder put in place, and waits two seconds at most for the file system.
void run_epilog_hook(spank_t spank, const Settings& settings);

// For a step's exit hook. Under PrologFlags=RunInJob the extern step runs the Epilog, and Slurm
// 24.11 then skips the job_epilog hook.
void close_job_if_extern_runs_epilog(spank_t spank, const Settings& settings);

}  // namespace highwater
