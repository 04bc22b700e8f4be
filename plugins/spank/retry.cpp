#include "plugins/spank/retry.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/environment.hpp"
#include "common/base/text.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "plugins/slurm_options.hpp"

namespace highwater {
namespace {

constexpr const char* job_control_variable = "HIGHWATER_RETRY";
constexpr const char* submitted_variable = "SLURM_SPANK_HIGHWATER_RETRY";  // sbatch's copy of that
constexpr const char* epilog_variable = "SPANK_HIGHWATER_RETRY";           // and the Epilog's
constexpr const char* running_variable = "SLURM_HIGHWATER_RETRY";

}  // namespace

void submit_retry_policy(spank_t spank) {
    static int components = 0;  // of a heterogeneous job, each of which comes here in turn
    const bool is_first_component = components++ == 0;

    // Slurm would hand these on to every srun and sbatch that the job runs.
    for (const char* name :
         {"_SLURM_SPANK_OPTION_highwater_mem_retry", "_SLURM_SPANK_OPTION_highwater_mem_auto"}) {
        unsetenv(name);
        spank_job_control_unsetenv(spank, name);
    }
    if (submission().sizing != AutoSizing::no && !submission().filtered) {
        slurm_info(
            "highwater: --mem-auto: the request stands, as slurm.conf lacks "
            "CliFilterPlugins=highwater");
    }
    RetryPolicy policy = submission().retry;
    if (!policy.wanted() || slurm::options_of_command() == nullptr) return;

    const SlurmOptions options(slurm::options_of_command());
    if (const std::string obstacle = options.retry_obstacle(); !obstacle.empty()) {
        return slurm_info("highwater: --mem-retry has no effect, as %s", obstacle.c_str());
    }
    if (const auto request = options.request();
        request && policy.max && policy.max <= request->size) {
        slurm_info("highwater: --mem-retry has no effect, as its MAX is not above the request");
    }
    options.set("requeue", "");
    const auto mode = options.given("open-mode");
    policy.appends = mode ? mode == "a" : slurm::appends_by_default();

    // Only the first component's environment reaches the nodes.
    if (is_first_component) {
        spank_job_control_setenv(spank, job_control_variable, policy_word(policy).c_str(), 1);
    } else {
        const auto comment = options.given("comment");
        options.set("comment", (comment ? *comment + " " : "") + policy_word(policy));
    }
}

RetryPolicy take_retry_policy(spank_t spank, const StepContext& step) {
    const std::string tag = fmt::format("{} ", step.recording.job.id);
    const std::string text =
        job_variable(spank, step.is_batch() ? submitted_variable : running_variable).value_or("");
    RetryPolicy policy = step.is_batch() || text.starts_with(tag) ? policy_in(text) : RetryPolicy{};

    if (!policy.wanted()) {
        const auto mode = job_variable(spank, "SLURM_OPEN_MODE");
        policy.appends = mode ? mode == "a" : slurm::appends_by_default();
    } else if (step.is_batch()) {
        spank_unsetenv(spank, submitted_variable);
        spank_setenv(spank, running_variable, (tag + policy_word(policy)).c_str(), 1);
    }
    return policy;
}

void correct_mem_per_gpu(spank_t spank) {
    constexpr const char* variable = "SLURM_MEM_PER_GPU";
    if (!job_variable(spank, submitted_variable) || !job_variable(spank, variable)) return;
    const auto gpus = job_number(spank, "SLURM_GPUS_ON_NODE");
    const auto mebibytes = item<std::uint64_t>(spank, S_JOB_ALLOC_MEM);
    if (gpus > 0U && mebibytes > 0U) {
        spank_setenv(spank, variable, std::to_string(*mebibytes / *gpus).c_str(), 1);
    }
}

void remove_leftover_cgroup(spank_t spank) {
    const RetryPolicy policy = policy_in(environment(epilog_variable).value_or("") + " " +
                                         environment("SLURM_JOB_COMMENT").value_or(""));
    if (!policy.wanted()) return;
    const CgroupFinder finder;
    const CgroupMount* const mount = memory_mount(finder.mounts());
    if (mount == nullptr || mount->version != CgroupVersion::v1) return;

    const std::string job = std::to_string(item<std::uint32_t>(spank, S_JOB_ID).value());
    for (const JobFolder& left : find_job_folders(*mount, finder.memberships(1))) {
        if (left.job != job || (!left.node.empty() && left.node != node_name())) continue;
        auto folders = cgroup_tree(left.path);
        std::ranges::reverse(folders);
        for (const std::string& folder : folders) {
            if (rmdir(folder.c_str()) == 0) continue;

            // It is still in use. Its limit on memory alone stays.
            const auto limit = open_file(folder + "/memory.memsw.limit_in_bytes", O_WRONLY);
            if (limit) static_cast<void>(write_all(limit->get(), "-1", folder));
        }
    }
}

}  // namespace highwater
