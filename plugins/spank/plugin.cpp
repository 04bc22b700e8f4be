// spank_highwater: the hooks that Slurm looks up. They only route, by context.

#include <slurm/slurm_version.h>

#include <memory>
#include <utility>

#include "common/base/oom_shield.hpp"
#include "common/sampler/probe_user.hpp"
#include "plugins/barrier.hpp"
#include "plugins/spank/command_line.hpp"
#include "plugins/spank/epilog.hpp"
#include "plugins/spank/heapwatch.hpp"
#include "plugins/spank/memory_request.hpp"
#include "plugins/spank/option_passing.hpp"
#include "plugins/spank/retry.hpp"
#include "plugins/spank/retry_watch.hpp"
#include "plugins/spank/site_settings.hpp"
#include "plugins/spank/step.hpp"
#include "plugins/spank/step_name.hpp"

namespace {

using namespace highwater;

// Not destroyed at exit, when Slurm's threads may still be running.
Step* step = nullptr;
RetryWatch* retry_watch = nullptr;  // only for a job that may have to run again

bool in_a_command() { return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR; }

template <class Body>
int with_step(const char* hook, Body&& body) noexcept {
    return step == nullptr ? 0 : catch_exceptions(hook, [&] { body(*step); });
}

template <class Body>
int with_retry_watch(const char* hook, Body&& body) noexcept {
    return retry_watch == nullptr ? 0 : catch_exceptions(hook, [&] { body(*retry_watch); });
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
            submission().site_retries = [=] { return read_settings(count, arguments).retries > 0; };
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
        const Settings settings = read_node_settings(count, arguments);
        correct_mem_per_gpu(spank);
        step = new Step(spank, settings, std::exchange(user_options(), {}));
        retry_watch = RetryWatch::start(spank, step->context(), settings.retries).release();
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
    with_retry_watch("task_post_fork", [&](RetryWatch& watch) { watch.task_forked(spank); });
    return with_step("task_post_fork", [&](Step& own) { own.task_forked(spank); });
}

HIGHWATER_EXPORT int slurm_spank_task_exit(spank_t spank, int /*count*/, char** /*arguments*/) {
    with_step("task_exit", [&](Step& own) {
        const std::lock_guard shielded(OomShield::of_this_process());
        own.task_exited(spank);
    });
    return with_retry_watch("task_exit", [&](RetryWatch& watch) { watch.task_exited(spank); });
}

HIGHWATER_EXPORT int slurm_spank_exit(spank_t spank, int count, char** arguments) {
    with_step("exit", [](Step& own) {
        const std::lock_guard shielded(OomShield::of_this_process());
        own.exit();
    });
    with_retry_watch("exit", [](RetryWatch& watch) { watch.step_ends(); });
    return catch_exceptions("exit", [&] {
        delete std::exchange(retry_watch, nullptr);
        const std::unique_ptr<Step> ending(std::exchange(step, nullptr));
        if (!ending) return;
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
        remove_leftover_cgroup(spank);
        run_epilog_hook(spank, read_node_settings(count, arguments));
    });
}
