#include "plugins/spank/epilog.hpp"

#include <algorithm>
#include <cstdlib>

#include "common/base/text.hpp"
#include "common/sampler/wire.hpp"
#include "common/store/state_folder.hpp"
#include "plugins/barrier.hpp"
#include "plugins/slurm_internals.hpp"
#include "plugins/spank/step_context.hpp"

namespace highwater {

bool extern_step_runs_epilog([[maybe_unused]] spank_t spank) {
#ifdef PROLOG_FLAG_RUN_IN_JOB
    return (slurm::slurm_conf.prolog_flags & PROLOG_FLAG_RUN_IN_JOB) != 0 &&
           item<std::uint32_t>(spank, S_JOB_STEPID) == SLURM_EXTERN_CONT;
#else
    return false;
#endif
}

void close_job_for_epilog(spank_t spank, const Settings& settings) {
    const char* const restarts = std::getenv("SLURM_JOB_RESTART_COUNT");
    const CloseJob request{settings.dir,
                           settings.archive,
                           settings.keep,
                           item<std::uint32_t>(spank, S_JOB_ID).value(),
                           item<uid_t>(spank, S_JOB_UID).value(),
                           node_name(),
                           parse_number<std::uint32_t>(restarts != nullptr ? restarts : "")};

    // A job that began before the off switch was set still gets its record.
    const auto live = open_file(layout::live_job_path(settings.dir, request.job));
    if (!live && exists(off_switch)) return;
    const bool a_step_was_saved =
        live && std::ranges::any_of(list_step_files(*live), &StepFile::final);

    const auto closed = write_through_helper(HelperProgram(HIGHWATER_HELPER), wire::frame(request));
    if (closed) return;

    // Steps that could not be saved have said what is wrong with the folder already.
    (a_step_was_saved ? slurm_info : slurm_verbose)(
        "highwater: closing job %u in %s: %s; check that folder, or move it with dir=", request.job,
        settings.dir.c_str(), closed.error().message.c_str());
}

}  // namespace highwater
