#include "plugins/spank/job_identity.hpp"

#include <fmt/core.h>
#include <slurm/slurm.h>

#include "common/base/text.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {
namespace {

// "JOB,RESTARTS", followed for an array task by ",ARRAY,TASK".
constexpr const char* identity_variable = "SLURM_HIGHWATER_JOB";
constexpr const char* restart_variable = "SLURM_RESTART_COUNT";

// Every component's environment lists the ids of them all, which are consecutive. A list that was
// inherited does not have this job in its place.
void read_component(spank_t spank, JobFacts& job) {
    const auto leader = job_number(spank, "SLURM_JOB_ID_HET_GROUP_0");
    if (!leader || job.id < *leader) return;
    const std::uint32_t offset = job.id - *leader;
    const std::string name = fmt::format("SLURM_JOB_ID_HET_GROUP_{}", offset);
    if (job_number(spank, name.c_str()) != job.id) return;
    job.het_leader = leader;
    job.het_offset = offset;
}

}  // namespace

void read_identity(spank_t spank, bool is_batch, JobFacts& job) {
    read_component(spank, job);

    // In any other step, slurmstepd takes these two items from the environment.
    if (is_batch) {
        const auto task = item<std::uint32_t>(spank, S_JOB_ARRAY_TASK_ID);
        if (task.value_or(NO_VAL) == NO_VAL) return;
        job.array_id = item<std::uint32_t>(spank, S_JOB_ARRAY_ID);
        job.array_task = task;
        return;
    }
    const std::string value = job_variable(spank, identity_variable).value_or("");
    std::string_view fields = value;
    const auto next = [&] { return parse_number<std::uint32_t>(take_until(fields, ',')); };
    if (next() != job.het_leader.value_or(job.id)) return;
    job.restart_count = next();
    job.array_id = next();
    job.array_task = next();
}

BatchRestartCount::BatchRestartCount(spank_t spank)
    : inherited_(job_variable(spank, restart_variable)) {
    if (inherited_) spank_unsetenv(spank, restart_variable);
}

void BatchRestartCount::export_identity(spank_t spank, const JobFacts& job) const {
    std::string value = fmt::format("{},{}", job.id, read(spank));
    if (job.array_id && job.array_task) {
        value += fmt::format(",{},{}", *job.array_id, *job.array_task);
    }
    spank_setenv(spank, identity_variable, value.c_str(), 1);
    if (inherited_) spank_setenv(spank, restart_variable, inherited_->c_str(), 0);
}

std::uint32_t BatchRestartCount::read(spank_t spank) {
    return job_number(spank, restart_variable).value_or(0);
}

}  // namespace highwater
