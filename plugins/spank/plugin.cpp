// spank_highwater: the hooks that Slurm looks up. They only route, by context.

#include <slurm/slurm_version.h>

#include <array>
#include <span>

#include "plugins/barrier.hpp"
#include "plugins/slurm_internals.hpp"
#include "plugins/spank/epilog.hpp"
#include "plugins/spank/heapwatch.hpp"
#include "plugins/spank/step.hpp"

namespace {

using namespace highwater;

// Neither is destroyed at exit, when Slurm's threads may still be running.
UserOptions& user_options() {
    static auto* const options = new UserOptions;
    return *options;
}
Step* step = nullptr;

// slurmd complains once, for all the steps and for every srun.
Settings read_settings(int count, char** arguments) {
    Settings settings;
    apply_gather_params(settings, slurm::gather_params());
    for (const char* argument : std::span(arguments, static_cast<std::size_t>(count))) {
        const auto applied = apply_setting(settings, argument);
        if (!applied && spank_context() == S_CTX_SLURMD) {
            slurm_error("highwater: plugstack.conf: %s", applied.error().message.c_str());
        }
    }
    return settings;
}

enum Option : int { report, warn, interval };

template <class T>
Result<> store(std::optional<T>& option, Result<T> parsed) {
    return parsed.map([&](T value) { option = std::move(value); });
}

Result<> take_option(int option, std::string_view value) {
    UserOptions& options = user_options();
    if (option == warn) return store(options.warn, parse_warn_option(value));
    if (option == interval) return store(options.interval, parse_interval_option(value));

    // On its way to the node, a missing value can be printed as a null pointer.
    if (!value.empty() && value != "(null)")
        return store(options.report_file, parse_report_file(value));
    options.report = true;
    return {};
}

// A bad value stops the submission. On a node it is passed over, since it must not fail a job.
int on_option(int option, const char* value, int remote) noexcept {
    int status = 0;
    behind_barrier("an option", [&] {
        const auto taken = take_option(option, value != nullptr ? value : "");
        if (taken || remote != 0) return;
        slurm_error("%s", taken.error().message.c_str());
        status = -1;
    });
    return status;
}

void register_options(spank_t spank) {
    struct Text {
        std::string name, value, help;
    };
    constexpr int required = 1;
    constexpr int optional = 2;
    const auto add = [&](Option option, int takes_value, Text text) {
        spank_option described{text.name.data(), text.value.data(), text.help.data(), takes_value,
                               option,           on_option};
        spank_option_register(spank, &described);  // which copies it
    };
    add(report, optional,
        {"mem-report", "FILE",
         "report the memory needed at the end; with FILE, save it there as JSON"});
    add(warn, required,
        {"mem-warn", "PERCENT[:SIGNAL]",
         "warn, and signal, once the need passes this share of the limit"});
    add(interval, required,
        {"mem-interval", "TIME", "sample memory at least this often, such as 100ms"});
}

template <class Body>
int with_step(const char* hook, Body&& body) noexcept {
    return step == nullptr ? 0 : behind_barrier(hook, [&] { body(*step); });
}

}  // namespace

HIGHWATER_EXPORT const char plugin_name[] = "highwater";
HIGHWATER_EXPORT const char plugin_type[] = "spank";
HIGHWATER_EXPORT const unsigned plugin_version = SLURM_VERSION_NUMBER;
HIGHWATER_EXPORT const unsigned spank_plugin_version = 1;

// <slurm/spank.h> has declared the hooks already, without noexcept.
HIGHWATER_EXPORT int slurm_spank_init(spank_t spank, int count, char** arguments) {
    return behind_barrier("init", [&] {
        if (spank_context() == S_CTX_SLURMD) {
            const auto watching = start_heapwatch(read_settings(count, arguments).heapwatch);
            if (!watching) slurm_error("highwater: %s", watching.error().message.c_str());
        } else {
            register_options(spank);
        }
    });
}

// The sampler's thread starts here: this is the last hook before the tasks that is sure to run in
// slurmstepd itself.
HIGHWATER_EXPORT int slurm_spank_init_post_opt(spank_t spank, int count, char** arguments) {
    return behind_barrier("init_post_opt", [&] {
        if (spank_context() != S_CTX_REMOTE || !library_matches()) return;
        step = new Step(spank, for_node(read_settings(count, arguments), node_name()),
                        std::exchange(user_options(), {}));
    });
}

HIGHWATER_EXPORT int slurm_spank_local_user_init(spank_t spank, int count, char** arguments) {
    return behind_barrier("local_user_init", [&] {
        const UserOptions& options = user_options();
        if (options.report || options.report_file || read_settings(count, arguments).report) {
            pass_on_mem_per_cpu(spank);
        }
    });
}

HIGHWATER_EXPORT int slurm_spank_user_init(spank_t spank, int /*count*/, char** /*arguments*/) {
    return with_step("user_init", [&](Step& own) { own.note_working_folder(spank); });
}

HIGHWATER_EXPORT int slurm_spank_task_post_fork(spank_t spank, int /*count*/,
                                                char** /*arguments*/) {
    return with_step("task_post_fork", [&](Step& own) { own.task_forked(spank); });
}

HIGHWATER_EXPORT int slurm_spank_task_exit(spank_t spank, int /*count*/, char** /*arguments*/) {
    return with_step("task_exit", [&](Step& own) { own.task_exited(spank); });
}

HIGHWATER_EXPORT int slurm_spank_exit(spank_t spank, int count, char** arguments) {
    return behind_barrier("exit", [&] {
        const std::unique_ptr<Step> ending(std::exchange(step, nullptr));
        if (!ending) return;
        ending->exit();
        if (extern_step_runs_epilog(spank)) {
            close_job_for_epilog(spank, for_node(read_settings(count, arguments), node_name()));
        }
    });
}

HIGHWATER_EXPORT int slurm_spank_slurmd_exit(spank_t /*spank*/, int /*count*/,
                                             char** /*arguments*/) {
    return behind_barrier("slurmd_exit", stop_heapwatch);
}

HIGHWATER_EXPORT int slurm_spank_job_epilog(spank_t spank, int count, char** arguments) {
    return behind_barrier("job_epilog", [&] {
        if (!library_matches()) return;
        close_job_for_epilog(spank, for_node(read_settings(count, arguments), node_name()));
    });
}
