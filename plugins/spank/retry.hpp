// The SPANK plugin's part in --mem-retry. sbatch leaves a RetryPolicy with the job, and the Epilog
// hands that to highwater-sizing.
#pragma once

#include "common/settings.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

// In sbatch, salloc and srun, once the cli_filter plugin has had its turn.
void submit_retry_policy(spank_t spank);

// After the job's record is in place. Waits ten seconds at most, and the retry then goes on alone.
void retry_if_asked(spank_t spank, const Settings& settings);

}  // namespace highwater
