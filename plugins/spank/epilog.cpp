#include "plugins/spank/epilog.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "common/base/environment.hpp"
#include "common/base/text.hpp"
#include "common/sampler/wire.hpp"
#include "plugins/barrier.hpp"
#include "plugins/slurm_internals.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {
namespace {

// slurmd builds the Epilog's environment. What a user adds to it begins with SPANK_.
template <class Number>
std::optional<Number> epilog_number(const char* name) {
    const char* const value = std::getenv(name);
    return parse_number<Number>(value != nullptr ? value : "");
}

// Nothing here touches the state folder, whose file system may hang.
void close_job_for_epilog(spank_t spank, const Settings& settings, bool in_epilog_hook) {
    CloseJob request{settings.dir,
                     settings.archive,
                     settings.keep,
                     item<std::uint32_t>(spank, S_JOB_ID).value(),
                     item<uid_t>(spank, S_JOB_UID).value(),
                     node_name(),
                     std::nullopt};
    request.history = settings.history;
    request.gid = item<gid_t>(spank, S_JOB_GID).value();
    if (in_epilog_hook) {
        request.account = environment("SLURM_JOB_ACCOUNT").value_or("");
        request.partition = environment("SLURM_JOB_PARTITION").value_or("");
        request.restart_count = epilog_number<std::uint32_t>("SLURM_JOB_RESTART_COUNT");
        request.job_start = epilog_number<std::uint64_t>("SLURM_JOB_START_TIME");
    }

    // A job that began before the off switch was set still gets its record.
    request.only_if_live = exists(off_switch);

    const auto closed = write_through_helper(HelperProgram(HIGHWATER_HELPER), wire::frame(request));
    if (!closed)
        log_write_error(fmt::format("closing job {}", request.job), settings, closed.error());
}

}  // namespace

void run_epilog_hook(spank_t spank, const Settings& settings) {
    // Under RunInJob the extern step has closed the job, and this can only be a repeat.
    close_job_for_epilog(spank, settings, !slurm::runs_epilog_in_job());
}

void close_job_if_extern_runs_epilog(spank_t spank, const Settings& settings) {
    if (!slurm::runs_epilog_in_job()) return;
    if (item<std::uint32_t>(spank, S_JOB_STEPID) != SLURM_EXTERN_CONT) return;

    // Slurm has waited only KillWait for the other steps, and has just killed any that were left.
    // It will wait for those before the Epilog, so waiting here instead delays nothing.
    slurm::wait_for_other_steps(item<std::uint32_t>(spank, S_JOB_ID).value());
    close_job_for_epilog(spank, settings, false);
}

}  // namespace highwater
