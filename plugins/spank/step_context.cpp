#include "plugins/spank/step_context.hpp"

#include <fmt/core.h>
#include <slurm/slurm.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/slurm/job_variables.hpp"
#include "plugins/spank/job_identity.hpp"
#include "plugins/spank/memory_request.hpp"
#include "plugins/spank/step_name.hpp"

namespace highwater {
namespace {

std::string step_id_text(std::uint32_t id) {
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

JobFacts read_job(spank_t spank) {
    JobFacts job;
    job.id = item<std::uint32_t>(spank, S_JOB_ID).value();
    job.uid = item<uid_t>(spank, S_JOB_UID).value();
    job.node = node_name();
    job.name = job_variable(spank, "SLURM_JOB_NAME");
    job.account = job_variable(spank, "SLURM_JOB_ACCOUNT");
    job.partition = job_variable(spank, "SLURM_JOB_PARTITION");
    job.node_count = std::max(item<std::uint32_t>(spank, S_JOB_NNODES),
                              job_number(spank, "SLURM_JOB_NUM_NODES"));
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
    Recording& recording = context.recording;
    recording.job = read_job(spank);
    recording.step = step_id_text(item<std::uint32_t>(spank, S_JOB_STEPID).value());
    read_step_name(spank, recording);
    recording.request = read_memory_request(spank, context.is_batch(), recording.job);
    read_identity(spank, context.is_batch(), context.recording.job);
    if (!context.is_extern()) {
        recording.gpus =
            parse_gpu_list(job_variable(spank, gpu_variable_of(recording.step)).value_or(""));
    }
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

std::string step_tag(spank_t spank) {
    return fmt::format("{}.{}", item<std::uint32_t>(spank, S_JOB_ID).value_or(0),
                       item<std::uint32_t>(spank, S_JOB_STEPID).value_or(0));
}

// /proc has the words that srun started with, before it changed them.
std::vector<std::string> srun_options(spank_t spank) {
    const std::string command_line = text_of("/proc/self/cmdline");
    std::vector<std::string> words;
    for (std::string_view rest = command_line; !rest.empty();)
        words.emplace_back(take_until(rest, '\0'));
    int user_words = 0;
    char** user_command = nullptr;
    spank_get_item(spank, S_JOB_ARGV, &user_words, &user_command);
    words.resize(rise(static_cast<std::size_t>(user_words), words.size()));
    return words;
}

std::string node_name() {
    if (const char* name = std::getenv("SLURMD_NODENAME")) return name;
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), host.size() - 1);
    std::string_view whole = host.data();
    return std::string(take_until(whole, '.'));
}

}  // namespace highwater
