#include "cli/health/cgroups/report.hpp"
#include "cli/health/commands.hpp"
#include "cli/health/json.hpp"
#include "cli/health/options.hpp"

namespace highwater::cgroups {
namespace {

using cli::Status;

Result<Audit> audit_for_epilog(const Node& node) {
    const auto job = cli::environment("SLURM_JOB_ID");
    if (!job || cli::environment("SLURM_SCRIPT_CONTEXT") != "epilog_slurmd") {
        return fail("--epilog works only in slurmd's Epilog; elsewhere, use --job ID");
    }
    JobNames names{*job};
    if (const auto sluid = cli::environment("SLURM_JOB_SLUID")) names.insert(*sluid);
    return audit_ended_job(node, names);
}

Result<Status> run_cgroups(const cli::Arguments& arguments) {
    Milliseconds grace = 60s;
    const auto valid = health::all_of({health::read_option(arguments, "--grace", grace),
                                       health::exclude(arguments, "--epilog", {"--job"})});
    if (!valid) return fail(valid.error());
    JobNames only;
    if (const auto job = arguments.value("--job")) {
        if (!job_of_folder("job_" + *job) && job_of_folder(*job) != job) {
            return fail("--job cannot be '" + *job + "'; give a job's own number, or its SLUID");
        }
        only.insert(*job);
    }
    if (arguments.has("--clean") && geteuid() != 0) {
        return fail("only root can remove Slurm's cgroups; run --clean as root");
    }

    const Node node;
    auto found = arguments.has("--epilog") ? audit_for_epilog(node) : audit(node, only);
    if (!found) return fail(found.error());
    if (arguments.has("--clean")) clean(*found, node, grace);

    cli::print(health::wants_json(arguments) ? health::to_json(*found)
                                             : report_text(*found, cli::standard_output()));
    if (found->count(Standing::stale) > 0) return Status::finding;
    return found->count(Standing::uncertain) > 0 ? Status::error : Status::fine;
}

}  // namespace
}  // namespace highwater::cgroups

highwater::cli::Command highwater::cli::cgroups_command() {
    return {"cgroups",
            "Find the cgroups that ended jobs left behind",
            {{"--clean", "", "Remove those that are empty; never kills"},
             {"--grace", "TIME", "Remove none that is younger than this (default: 60s)"},
             {"--job", "ID", "Look at one job only"},
             {"--epilog", "", "In the Epilog: look at the job that has just ended"},
             health::format_option()},
            "  highwater cgroups\n"
            "  highwater cgroups --clean --format=json\n"
            "  highwater cgroups --epilog --clean --grace 0",
            cgroups::run_cgroups};
}
