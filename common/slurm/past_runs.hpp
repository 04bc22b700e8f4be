// Runs from Slurm's accounting, as sizing needs them.
#pragma once

#include "common/advice/sizing.hpp"
#include "common/slurm/run_sources.hpp"
#include "common/slurm/work_name.hpp"

namespace highwater {

// Accounting keeps no count of a job's tasks, but its command line or its steps may show it.
JobShape shape_of(const SacctJob& job);

// Without AccountingStoreFlags=job_comment, only the command line has it.
std::string comment_of(const SacctJob& job);

// Missing for a run that has not ended or has no figures, and for a component of a heterogeneous
// job, since those share one name.
std::optional<PastRun> past_run(const SacctJob& job, const RunSources& sources,
                                const Policy& policy);

// Why a job that was given too little could not run again at this site. Empty if it could.
std::string lowering_obstacle(const Site& site);

}  // namespace highwater
