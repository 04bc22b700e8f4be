#include "plugins/spank/step_context.hpp"

#include <slurm/slurm.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "common/base/text.hpp"
#include "plugins/slurm_internals.hpp"
#include "plugins/spank/job_identity.hpp"

namespace highwater {
namespace {

std::string step_name(std::uint32_t id) {
    switch (id) {
        case SLURM_BATCH_SCRIPT:
            return "batch";
        case SLURM_EXTERN_CONT:
            return "extern";
        case SLURM_INTERACTIVE_STEP:
            return "interactive";
        default:
            return std::to_string(id);
    }
}

// To Slurm, no memory means all of it.
std::optional<Bytes> allocation(std::optional<std::uint64_t> mebibytes) {
    return mebibytes > 0U && mebibytes < NO_VAL64 ? std::optional(mib(*mebibytes)) : std::nullopt;
}

// The id keeps it from a job that this one submits.
std::string mem_per_cpu_variable(std::uint32_t job) {
    return "HIGHWATER_MEM_PER_CPU_" + std::to_string(job);
}

JobFacts read_job(spank_t spank) {
    JobFacts job;
    job.id = item<std::uint32_t>(spank, S_JOB_ID).value();
    job.uid = item<uid_t>(spank, S_JOB_UID).value();
    job.node = node_name();
    job.name = job_variable(spank, "SLURM_JOB_NAME");
    job.node_count = std::max(item<std::uint32_t>(spank, S_JOB_NNODES),
                              job_number(spank, "SLURM_JOB_NUM_NODES"));
    job.requested = allocation(item<std::uint64_t>(spank, S_JOB_ALLOC_MEM));
    job.requested_per_cpu = allocation(job_number(spank, "SLURM_MEM_PER_CPU"));
    if (!job.requested_per_cpu) {
        job.requested_per_cpu = allocation(job_number(spank, mem_per_cpu_variable(job.id).c_str()));
    }
    return job;
}

Identity read_user(spank_t spank) {
    Identity user{item<uid_t>(spank, S_JOB_UID).value(), item<gid_t>(spank, S_JOB_GID).value(), {}};
    gid_t* groups = nullptr;
    int count = 0;
    if (spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &count) == ESPANK_SUCCESS &&
        groups != nullptr && count > 0) {
        user.groups.assign(groups, groups + count);
    }
    return user;
}

Charset read_charset(spank_t spank) {
    for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
        if (const auto locale = job_variable(spank, name); locale && !locale->empty()) {
            return charset_of_locale(*locale);
        }
    }
    return Charset::ascii;
}

}  // namespace

StepContext StepContext::read(spank_t spank) {
    StepContext context;
    context.recording = {read_job(spank),
                         step_name(item<std::uint32_t>(spank, S_JOB_STEPID).value()),
                         allocation(item<std::uint64_t>(spank, S_STEP_ALLOC_MEM))};
    read_identity(spank, context.is_batch(), context.recording.job);
    context.user = read_user(spank);
    context.local_tasks = item<std::uint32_t>(spank, S_JOB_LOCAL_TASK_COUNT).value_or(1);
    if (!context.is_batch())
        context.node_index = item<std::uint32_t>(spank, S_JOB_NODEID).value_or(0);
    context.first_node = context.node_index == 0;
    context.charset = read_charset(spank);
    return context;
}

std::optional<std::string> job_variable(spank_t spank, const char* name) {
    std::array<char, PATH_MAX> value{};
    if (spank_getenv(spank, name, value.data(), value.size()) != ESPANK_SUCCESS)
        return std::nullopt;
    return value.data();
}

std::optional<std::uint32_t> job_number(spank_t spank, const char* name) {
    return parse_number<std::uint32_t>(job_variable(spank, name).value_or(""));
}

void pass_on_mem_per_cpu(spank_t spank) {
    if (std::getenv("SLURM_MEM_PER_CPU") != nullptr || std::getenv("SLURM_MEM_PER_NODE") != nullptr)
        return;
    const auto id = item<std::uint32_t>(spank, S_JOB_ID);
    const auto mebibytes = id ? slurm::mem_per_cpu_of(*id) : std::nullopt;
    if (mebibytes) setenv(mem_per_cpu_variable(*id).c_str(), std::to_string(*mebibytes).c_str(), 1);
}

std::string node_name() {
    if (const char* name = std::getenv("SLURMD_NODENAME")) return name;
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), host.size() - 1);
    std::string_view whole = host.data();
    return std::string(take_until(whole, '.'));
}

}  // namespace highwater
