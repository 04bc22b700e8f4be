// How the job and the step asked for their memory. SPANK gives only the totals on this node.
#pragma once

#include "common/record/record.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

// In srun, before it launches a step: tells the nodes which memory option srun itself was given,
// and whether it made the allocation. Nothing else would, short of asking slurmctld.
void pass_on_srun_request(spank_t spank);

// In slurmstepd. Fills in the job's request too.
StepRequest read_memory_request(spank_t spank, bool is_batch, JobFacts& job);

}  // namespace highwater
