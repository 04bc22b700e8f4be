#include "plugins/spank/retry.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <array>

#include "common/base/environment.hpp"
#include "common/base/orphan.hpp"
#include "common/base/text.hpp"
#include "plugins/barrier.hpp"
#include "plugins/slurm_options.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {
namespace {

// The Epilog gets this with SPANK_ in front.
constexpr const char* policy_variable = "HIGHWATER_RETRY";

constexpr Milliseconds retry_patience = 10s;

// Returns what the program has for the log, which is nothing if the job was not killed.
Result<std::string> run_retry(std::vector<std::string> arguments) {
    constexpr int report_descriptor = 3;
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_call("make a pipe for", HIGHWATER_SIZING);
    const Descriptor report(ends[0]);
    const auto started =
        open_file(HIGHWATER_SIZING, O_PATH)
            .and_then([&, its_end = Descriptor(ends[1])](const Descriptor& file) {
                return start_orphan(file, std::move(arguments), {{&its_end, report_descriptor}});
            });
    if (!started) return fail(started.error());

    pollfd closed{report.get(), 0, 0};
    if (poll(&closed, 1, static_cast<int>(retry_patience.count())) != 1) {
        return fail("slurmctld or a file system is slow, so it goes on after the Epilog");
    }
    return read_all(report, HIGHWATER_SIZING);
}

}  // namespace

void submit_retry_policy(spank_t spank) {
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
    const auto request = options.given(options.given("mem") ? "mem" : "mem-per-cpu");
    if (policy.max && policy.max <= parse_size(request.value_or(""))) {
        slurm_info("highwater: --mem-retry has no effect, as its MAX is not above the request");
    }
    options.set("requeue", "");
    if (!options.given("open-mode")) options.set("open-mode", "append");
    policy.appends = options.given("open-mode") == "a";

    if (slurm::runs_epilog_in_job()) {  // where no hook of ours sees the Epilog's environment
        const auto comment = options.given("comment");
        options.set("comment", (comment ? *comment + " " : "") + policy_word(policy));
    } else {
        spank_job_control_setenv(spank, policy_variable, policy_word(policy).c_str(), 1);
    }
}

// Root passes on none of the user's text, but only the sizes that it could parse.
void retry_if_asked(spank_t spank, const Settings& settings) {
    const std::string variable = std::string("SPANK_") + policy_variable;
    const RetryPolicy policy = policy_in(environment(variable.c_str()).value_or("") + " " +
                                         environment("SLURM_JOB_COMMENT").value_or(""));
    if (settings.retries == 0 || !(policy.wanted() || slurm::runs_epilog_in_job())) return;

    const std::string job = std::to_string(item<std::uint32_t>(spank, S_JOB_ID).value());
    const auto report = run_retry({HIGHWATER_SIZING, "retry", job,
                                   std::to_string(item<uid_t>(spank, S_JOB_UID).value()),
                                   std::to_string(item<gid_t>(spank, S_JOB_GID).value()),
                                   node_name(), settings.dir, std::to_string(settings.retries),
                                   policy_word(policy), environment("SLURM_CONF").value_or("")});
    if (!report) log_for_admin(fmt::format("retrying job {}: {}", job, report.error().message));
    if (report && !report->empty()) log_for_admin(*report);
}

}  // namespace highwater
