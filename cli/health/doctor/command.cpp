#include <fmt/core.h>

#include <algorithm>

#include "cli/health/doctor/checks.hpp"
#include "cli/health/json.hpp"
#include "cli/health/wording.hpp"
#include "cli/options.hpp"
#include "cli/shell/table.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/program.hpp"
#include "common/base/text.hpp"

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

Patient this_node(const DoctorOptions& options) {
    Patient patient;
    patient.site = read_site();
    patient.settings = settings_here(options.dir, patient.site);
    patient.slurm = installed_slurm();
    patient.installed = {HIGHWATER_PLUGIN_DIR, HIGHWATER_LIBRARY, HIGHWATER_HELPER};
    patient.hierarchies = cgroups::mounted_hierarchies();
    return patient;
}

// The first line sums it up, so that it can serve as a drained node's reason.
std::string report_text(const Checks& checks, const cli::Terminal& terminal) {
    std::vector<std::string> failed;
    std::string body;
    for (const Check& check : checks) {
        if (check.level == Level::failed && std::ranges::count(failed, check.name) == 0)
            failed.emplace_back(check.name);
        constexpr std::array styles{cli::Style::good, cli::Style::warning, cli::Style::bad};
        const std::string_view level = level_text(check.level);
        const std::string lead = fmt::format("{:<7}{:<15}", level, check.name);
        const std::size_t width =
            terminal.interactive ? std::max<std::size_t>(terminal.columns, 60) : std::string::npos;
        body += terminal.styled(level, styles.at(static_cast<std::size_t>(check.level))) +
                health::wrapped(printable(check.finding, terminal.charset), lead, width)
                    .substr(level.size());
        if (!check.fix.empty()) {
            body += health::wrapped(printable(check.fix, terminal.charset),
                                    fmt::format("{:>{}}", "fix: ", lead.size()), width);
        }
    }
    const auto notes =
        static_cast<std::uint64_t>(std::ranges::count(checks, Level::note, &Check::level));
    const std::string summary =
        failed.empty()
            ? terminal.styled("This node is sound, with " + cli::counted(notes, "note") + ".",
                              cli::Style::good)
            : terminal.styled("Failed: " + joined(failed, ", ") + ".", cli::Style::bad);
    return summary + "\n\n" + body;
}

Result<cli::Status> run_doctor(const DoctorOptions& options) {
    const Patient patient = this_node(options);
    Checks checks;
    for (const Checks& more :
         {check_installation(patient), check_configuration(patient), check_kernel(patient),
          check_state_folder(patient), check_slurmd(patient), check_helpers(patient)}) {
        checks.insert(checks.end(), more.begin(), more.end());
    }
    if (options.job) checks.push_back(check_with_job(patient));

    cli::print(options.format == "json" ? health::to_json(checks)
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
