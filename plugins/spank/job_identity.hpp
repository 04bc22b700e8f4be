// Which array task, component and run of a job a step belongs to.
//
// Slurm's variables for these are only set, never cleared, so a job inherits them from the job that
// submitted it. Only the batch step is told the truth. It passes that on to the job's other steps
// in a variable that holds the job's id. Its owner could still forge that one, so a record without
// a batch step is no proof of an array task's name.
#pragma once

#include "common/record/record.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

// Fills in the array, component and restart fields of `job`, whose id is set.
void read_identity(spank_t spank, bool is_batch, JobFacts& job);

// SPANK's item for the restart count is always 0. Slurm sets SLURM_RESTART_COUNT if the job has
// been restarted, but only when it starts the script and again before the task_exit hook.
class BatchRestartCount {
public:
    // Hides an inherited value, so that one that is there later must be Slurm's.
    explicit BatchRestartCount(spank_t spank);

    // For the task_init hook. The script gets the environment that it would have had without us,
    // and our variable.
    void export_identity(spank_t spank, const JobFacts& job) const;

    // From the task_exit hook on.
    static std::uint32_t read(spank_t spank);

private:
    std::optional<std::string> inherited_;
};

}  // namespace highwater
