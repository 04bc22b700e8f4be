#include <sys/auxv.h>

#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "cli/doctor/report.hpp"
#include "cli/options.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/program.hpp"

namespace highwater::doctor {
namespace {

struct DoctorOptions {
    bool job = false;
    std::optional<std::string> dir;
    std::string format = "text";
};

// slurmd is what loads the plugins, but a user's PATH may lack it.
std::optional<Release> installed_slurm() {
    for (const char* program : {"slurmd", "/usr/sbin/slurmd", "sinfo"}) {
        const auto lines = output_lines({{program, "-V"}, 10s});
        if (!lines || lines->empty()) continue;
        if (const auto release = parse_release(lines->front())) return release;
    }
    return std::nullopt;
}

Context this_node(const DoctorOptions& options) {
    Context context;
    context.site = read_site();
    context.settings = settings_here(options.dir, context.site);
    context.slurm = installed_slurm();
    context.installed = {HIGHWATER_PLUGIN_DIR, HIGHWATER_LIBRARY, HIGHWATER_HELPER};
    context.hierarchies = cgroups::mounted_hierarchies();
    return context;
}

// The portable file is static, so the kernel has loaded no dynamic linker for it.
bool came_with_plugins() { return HIGHWATER_HAS_PLUGINS != 0 && getauxval(AT_BASE) != 0; }

Checks check_node(const Context& context) {
    Checks checks;
    for (const Checks& more :
         {check_installation(context), check_configuration(context), check_kernel(context),
          check_state_folder(context), check_slurmd(context), check_helpers(context)}) {
        checks.insert(checks.end(), more.begin(), more.end());
    }
    return checks;
}

Result<cli::Status> run_doctor(const DoctorOptions& options) {
    const Context context = this_node(options);
    Checks checks = came_with_plugins() ? check_node(context) : check_for_user(context);
    if (options.job) checks.push_back(check_with_job(context));

    cli::print(options.format == "json" ? report_json(checks)
                                        : report_text(checks, cli::standard_output()));
    return std::ranges::count(checks, Level::failed, &Check::level) > 0 ? cli::Status::finding
                                                                        : cli::Status::fine;
}

}  // namespace
}  // namespace highwater::doctor

highwater::cli::Action highwater::cli::declare_doctor(CLI::App& command) {
    command.description("Check that this node is set up right");
    command.footer(
        "Examples:\n"
        "  highwater doctor\n"
        "  SLURM_PARTITION=debug highwater doctor --job");
    const auto options = std::make_shared<doctor::DoctorOptions>();
    command.add_flag("--job", options->job,
                     "Also run a small job here, and check what sacct says of it");
    add_dir(command, options->dir);
    add_format(command, options->format);
    return [options] { return doctor::run_doctor(*options); };
}
