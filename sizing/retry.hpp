// Runs a job again with more memory. The job is requeued while slurmctld still has it as RUNNING,
// so no dependant, no mail and no "sbatch --wait" ever sees it fail.
#pragma once

#include <sys/types.h>

#include <string>

#include "common/advice/retry.hpp"
#include "sizing/run_output.hpp"

namespace highwater {

enum class Trouble { killed, failed, out_of_time };

// What one of the job's slurmstepds knows of a run that has gone wrong.
struct TroubledRun {
    std::uint32_t id = 0;
    uid_t uid = 0;
    gid_t gid = 0;
    std::string node;
    std::string name;
    Trouble trouble = Trouble::failed;
    MemoryOption asked;  // as far as the node can tell the form
    Bytes share;         // of this node's memory
    Bytes advised;       // in the form of `asked`
    RetryPolicy policy;  // the job's comment may add to it
    unsigned most_retries = 0;
};

struct Outcome {
    std::string line = {};  // for the log and the user; empty if there was nothing to do
    std::optional<RunOutput> output = {};
};

// Reads the limits as root, since a site may keep them private. Then it becomes the job's owner for
// good, and changes the job with that user's rights.
Outcome retry(const TroubledRun& run);

// Until a running job's time limit. Missing if slurmctld does not say, or the job is suspended.
std::optional<std::chrono::seconds> time_left(std::uint32_t job);

}  // namespace highwater
