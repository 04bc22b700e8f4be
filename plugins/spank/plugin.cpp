// spank_highwater: the hooks that Slurm looks up. They only route, by context.

#include <slurm/slurm_version.h>

#include <memory>
#include <utility>

#include "common/sampler/probe_user.hpp"
#include "plugins/barrier.hpp"
#include "plugins/spank/command_line.hpp"
#include "plugins/spank/epilog.hpp"
#include "plugins/spank/heapwatch.hpp"
#include "plugins/spank/memory_request.hpp"
#include "plugins/spank/option_passing.hpp"
#include "plugins/spank/retry.hpp"
#include "plugins/spank/site_settings.hpp"
#include "plugins/spank/step.hpp"
#include "plugins/spank/step_name.hpp"

namespace {

using namespace highwater;

// Not destroyed at exit, when Slurm's threads may still be running.
Step* step = nullptr;

bool in_a_command() { return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR; }

template <class Body>
int with_step(const char* hook, Body&& body) noexcept {
    return step == nullptr ? 0 : catch_exceptions(hook, [&] { body(*step); });
}

}  // namespace

HIGHWATER_EXPORT const char plugin_name[] = "highwater";
HIGHWATER_EXPORT const char plugin_type[] = "spank";
HIGHWATER_EXPORT const unsigned plugin_version = SLURM_VERSION_NUMBER;
HIGHWATER_EXPORT const unsigned spank_plugin_version = 1;

// <slurm/spank.h> has declared the hooks already, without noexcept.
HIGHWATER_EXPORT int slurm_spank_init(spank_t spank, int count, char** arguments) {
    return catch_exceptions("init", [&] {
        if (spank_context() == S_CTX_SLURMD) {
            const Settings settings = read_settings(count, arguments);
            prepare_probe(settings, HIGHWATER_HELPER);
            const auto watching = start_heapwatch(settings.heapwatch);
            if (!watching) slurm_error("highwater: %s", watching.error().message.c_str());
        } else {
            register_options(spank);
            if (!in_a_command()) return;
            drop_inherited_options();
            submission().site_retries = read_settings(count, arguments).retries > 0;
        }
    });
}

// The sampler's thread starts here: this is the last hook before the tasks that is sure to run in
// slurmstepd itself.
HIGHWATER_EXPORT int slurm_spank_init_post_opt(spank_t spank, int count, char** arguments) {
    return catch_exceptions("init_post_opt", [&] {
        if (in_a_command()) {
            export_command_options(user_options());
            submit_retry_policy(spank);
        }
        if (spank_context() != S_CTX_REMOTE || !library_matches()) return;
        step = new Step(spank, read_node_settings(count, arguments),
                        std::exchange(user_options(), {}));
    });
}

HIGHWATER_EXPORT int slurm_spank_local_user_init(spank_t spank, int /*count*/,
                                                 char** /*arguments*/) {
    return catch_exceptions("local_user_init", [&] {
        pass_on_srun_request(spank);
        pass_on_step_name(spank);
    });
}

HIGHWATER_EXPORT int slurm_spank_user_init(spank_t spank, int /*count*/, char** /*arguments*/) {
    return with_step("user_init", [&](Step& own) { own.note_working_folder(spank); });
}

HIGHWATER_EXPORT int slurm_spank_task_init(spank_t spank, int /*count*/, char** /*arguments*/) {
    return with_step("task_init", [&](const Step& own) { own.prepare_task(spank); });
}

HIGHWATER_EXPORT int slurm_spank_task_post_fork(spank_t spank, int /*count*/,
                                                char** /*arguments*/) {
    return with_step("task_post_fork", [&](Step& own) { own.task_forked(spank); });
}

HIGHWATER_EXPORT int slurm_spank_task_exit(spank_t spank, int /*count*/, char** /*arguments*/) {
    return with_step("task_exit", [&](Step& own) { own.task_exited(spank); });
}

HIGHWATER_EXPORT int slurm_spank_exit(spank_t spank, int count, char** arguments) {
    return catch_exceptions("exit", [&] {
        const std::unique_ptr<Step> ending(std::exchange(step, nullptr));
        if (!ending) return;
        ending->exit();
        close_job_if_extern_runs_epilog(spank, read_node_settings(count, arguments));
    });
}

HIGHWATER_EXPORT int slurm_spank_slurmd_exit(spank_t /*spank*/, int /*count*/,
                                             char** /*arguments*/) {
    return catch_exceptions("slurmd_exit", stop_heapwatch);
}

HIGHWATER_EXPORT int slurm_spank_job_epilog(spank_t spank, int count, char** arguments) {
    return catch_exceptions("job_epilog", [&] {
        if (!library_matches()) return;
        run_epilog_hook(spank, read_node_settings(count, arguments));
    });
}
