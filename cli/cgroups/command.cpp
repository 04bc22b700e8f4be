#include <algorithm>

#include "cli/cgroups/report.hpp"
#include "cli/options.hpp"

namespace highwater::cgroups {
namespace {

using cli::Status;

constexpr Milliseconds longest_watch = 5min;

Result<Audit> audit_for_epilog(const Node& node) {
    const auto job = environment("SLURM_JOB_ID");
    if (!job || environment("SLURM_SCRIPT_CONTEXT") != "epilog_slurmd") {
        return fail("--epilog works only in slurmd's Epilog; elsewhere, use --job ID");
    }
    JobNames names{*job};
    if (const auto sluid = environment("SLURM_JOB_SLUID")) names.insert(*sluid);
    return audit_ended_job(node, names);
}

struct CgroupsOptions {
    bool clean = false;
    Milliseconds grace = 60s;
    std::optional<std::string> job;
    bool epilog = false;
    std::string format = "text";
};

std::optional<std::string> parse_job(std::string_view text) {
    const std::string job(text);
    if (!job_of_folder("job_" + job) && job_of_folder(job) != job) return std::nullopt;
    return job;
}

// From Slurm 26.05 cgroups are named by SLUID, so finding none by a job's id would prove nothing.
Result<> check_name(const Node& node, const std::string& name) {
    if (!parse_number(name)) return {};
    const auto jobs = find_jobs(node.hierarchies, node.processes);
    if (std::ranges::count(jobs, name, &JobCgroups::job) > 0 ||
        std::ranges::none_of(jobs, &JobCgroups::has_sluid)) {
        return {};
    }
    return fail("this node's cgroups are named by SLUID; give --job the one that `sacct -X -j " +
                name + " -o SLUID` prints");
}

Result<Status> run_cgroups(const CgroupsOptions& options) {
    if (options.epilog && options.job)
        return fail("--epilog does not go with --job; leave one out");
    JobNames only;
    if (options.job) only.insert(*options.job);
    if (options.clean && geteuid() != 0) {
        return fail("only root can remove Slurm's cgroups; run --clean as root");
    }

    const Node node;
    if (const auto visible = check_visible(node.hierarchies, node.processes); !visible)
        return fail(visible.error());
    if (const auto named = check_name(node, options.job.value_or("")); !named)
        return fail(named.error());
    auto found = options.epilog ? audit_for_epilog(node) : audit(node, only);
    if (!found) return fail(found.error());
    if (options.clean) {
        clean(*found, node, options.grace);
        // An Epilog that waited would keep the node from its next job.
        const Milliseconds wait = time_to_watch(*found, options.grace);
        if (wait > 0ms && wait <= longest_watch && !options.epilog) {
            cli::complain("the age of some cgroups is unknown; watching them for " +
                          duration_text(wait) + ", which --grace 0 skips");
            watch_and_clean(*found, node, options.grace);
        }
    }

    cli::print(options.format == "json" ? report_json(*found)
                                        : report_text(*found, cli::standard_output()));
    if (found->count(State::stale) > 0) return Status::finding;
    return found->count(State::uncertain) > 0 ? Status::error : Status::fine;
}

}  // namespace
}  // namespace highwater::cgroups

highwater::cli::Action highwater::cli::declare_cgroups(CLI::App& command) {
    command.description("Find the cgroups that ended jobs left behind");
    command.footer(
        "Examples:\n"
        "  highwater cgroups\n"
        "  highwater cgroups --clean --format=json\n"
        "  highwater cgroups --epilog --clean --grace 0");
    const auto options = std::make_shared<cgroups::CgroupsOptions>();
    command.add_flag("--clean", options->clean, "Remove those that are empty; never kills");
    add_duration(command, "--grace", options->grace,
                 "Remove none that is younger than this (default: 60s)");
    add_parsed(command, "--job", options->job, "Look at one job only", cgroups::parse_job,
               "give a job's own number, or its SLUID")
        ->type_name("ID");
    command.add_flag("--epilog", options->epilog,
                     "In the Epilog: look at the job that has just ended");
    add_format(command, options->format);
    return [options] { return cgroups::run_cgroups(*options); };
}
