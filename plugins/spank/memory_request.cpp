#include "plugins/spank/memory_request.hpp"

#include <slurm/slurm.h>

#include <algorithm>
#include <cstdlib>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {
namespace {

// "JOB.STEP job|step OPTION...". The ids keep it from any other step that inherits it, and its
// name gets it past --export=NONE.
constexpr const char* srun_request_variable = "SLURM_HIGHWATER_REQUEST";

// To Slurm, no memory means all of it.
std::optional<Bytes> allocated(spank_t spank, spank_item_t what) {
    const auto mebibytes = item<std::uint64_t>(spank, what);
    return mebibytes > 0U && mebibytes < NO_VAL64 ? std::optional(mib(*mebibytes)) : std::nullopt;
}

// From a list such as "0-3,8".
std::uint64_t count_cores(spank_t spank, spank_item_t what) {
    const char* list = item<char*>(spank, what).value_or(nullptr);
    std::uint64_t count = 0;
    for (std::string_view range : split(list != nullptr ? list : "", ',')) {
        const auto first = parse_number(take_until(range, '-')).value_or(0);
        count += rise(first, parse_number(range).value_or(first)) + 1;
    }
    return count;
}

// SPANK counts only the step's CPUs. The job's cores have as many threads as the step's.
NodeShare share_of_job(spank_t spank, bool is_batch, Bytes memory) {
    const std::uint64_t cores = count_cores(spank, S_JOB_ALLOC_CORES);
    std::uint64_t cpus = item<std::uint16_t>(spank, S_JOB_NCPUS).value_or(0);
    if (!is_batch) {
        cpus = cpus * cores / std::max<std::uint64_t>(1, count_cores(spank, S_STEP_ALLOC_CORES));
    }
    const auto gpus = parse_number(job_variable(spank, "SLURM_GPUS_ON_NODE").value_or(""));
    return {memory, std::min(cores, cpus), cpus,
            is_batch ? std::optional(gpus.value_or(0)) : std::nullopt};
}

std::vector<std::string_view> environment_of_job(spank_t spank) {
    std::vector<std::string_view> variables;
    for (char** next = item<char**>(spank, S_JOB_ENV).value_or(nullptr);
         next != nullptr && *next != nullptr; ++next) {
        variables.emplace_back(*next);
    }
    return variables;
}

}  // namespace

void pass_on_srun_request(spank_t spank) {
    const auto options = srun_options(spank);
    const std::vector<std::string_view> words(options.begin(), options.end());

    // /proc has the environment that srun started with, before it changed it.
    const std::string environment = text_of("/proc/self/environ");
    const auto any_starts_with = [](const std::vector<std::string_view>& texts, const char* start) {
        return std::ranges::any_of(texts, [&](auto text) { return text.starts_with(start); });
    };
    const bool joins_job = any_starts_with(split(environment, '\0'), "SLURM_JOB_ID=") ||
                           any_starts_with(words, "--jobid");

    std::string value = step_tag(spank) + (joins_job ? " step" : " job");
    for (const MemoryOption& option : memory_options_in(words)) value += " " + option_text(option);
    setenv(srun_request_variable, value.c_str(), 1);
}

StepRequest read_memory_request(spank_t spank, bool is_batch, JobFacts& job) {
    job.requested = allocated(spank, S_JOB_ALLOC_MEM);
    StepRequest step{allocated(spank, S_STEP_ALLOC_MEM), std::nullopt, false};

    const std::string from_srun = job_variable(spank, srun_request_variable).value_or("");
    if (!from_srun.empty()) spank_unsetenv(spank, srun_request_variable);
    const auto words = split(from_srun, ' ');
    if (!is_batch && words.size() >= 2 && words[0] == step_tag(spank)) {
        step.whole_job = words[1] == "job";
        const auto size = step.whole_job ? job.requested : step.share;
        for (const MemoryOption& option : memory_options_in(words)) {
            if (size && option.size * option.units_in(*size) == size) step.own_option = option;
        }
    }
    auto option = step.whole_job ? std::exchange(step.own_option, std::nullopt) : std::nullopt;
    const NodeShare share = share_of_job(spank, is_batch, job.requested.value_or(Bytes{}));
    if (share.cpus > 0) job.cpus = static_cast<std::uint32_t>(share.cpus);
    if (!option && job.requested) option = option_in_environment(environment_of_job(spank), share);
    if (option && option->per == Per::cpu) job.requested_per_cpu = option->size;
    if (option && option->per == Per::gpu) job.requested_per_gpu = option->size;
    return step;
}

}  // namespace highwater
