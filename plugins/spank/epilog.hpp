// The job_epilog hook, which slurmd runs in a process of its own before the Epilog script.
#pragma once

#include "common/settings.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

// Under PrologFlags=RunInJob the extern step runs the Epilog once the others have ended, and Slurm
// 24.11 then skips the hook. Returns whether this is such a step.
bool extern_step_runs_epilog(spank_t spank);

// Has the job's folder put in place. Waits two seconds at most.
void close_job_for_epilog(spank_t spank, const Settings& settings);

}  // namespace highwater
