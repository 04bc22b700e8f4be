#include <fmt/core.h>

#include "cli/options.hpp"
#include "cli/shell/terminal.hpp"
#include "cli/show/export.hpp"
#include "cli/show/report.hpp"

namespace highwater::cli {
namespace {

struct ShowOptions {
    std::vector<std::string> jobs;
    std::string format = "text";
    JobSearch search;
};

Result<> show(const std::optional<std::string>& name, const ShowOptions& options) {
    const auto target = target_of(name);
    if (!target) return fail(target.error());
    const auto job = find_job(*target, options.search);
    if (!job) return fail(job.error());
    const auto step = find_step(job->run, target->step());
    if (!step) return fail(step.error());

    if (options.format == "text") {
        print_report(job_lines(*job, *step, standard_output().charset));
    } else {
        print(exported(*job, *step, options.format == "json" ? Notation::json : Notation::env));
    }
    return {};
}

// A job that cannot be shown does not hide those after it.
Result<Status> run_show(ShowOptions& options) {
    options.search.for_program = options.format != "text";
    if (options.jobs.size() <= 1) {
        const auto name = options.jobs.empty() ? std::nullopt : std::optional(options.jobs.front());
        return show(name, options).map([] { return Status::fine; });
    }
    if (options.format == "env") return fail("--format=env is for one job; name one, or use json");

    Status status = Status::fine;
    for (const std::string& name : options.jobs) {
        if (options.format == "text" && &name != &options.jobs.front()) print("\n");
        if (const auto shown = show(name, options); !shown) {
            complain(shown.error().message);
            status = Status::error;
        }
    }
    return status;
}

}  // namespace

Action declare_show(CLI::App& command) {
    command.description("What a running or finished job needed, and what to ask for next time");
    command.footer(
        "Examples:\n"
        "  highwater show 123 124\n"
        "  highwater show 123_4.0 --format=json\n"
        "  highwater show 123 --from=/var/log/highwater/n1.jsonl\n"
        "  eval \"$(highwater show --from=node --format=env)\"    # in an Epilog");
    const auto options = std::make_shared<ShowOptions>();
    command
        .add_option("JOB", options->jobs,
                    "123, 123.0, 123_4, 123+1 or a record file (default $SLURM_JOB_ID)")
        ->type_name("");
    add_choice(command, "--format", options->format, "text (the default), json or env",
               {"text", "json", "env"})
        ->type_name("FORMAT");
    command
        .add_option("--from", options->search.from,
                    "Use only this: node, history, accounting or an archive's path")
        ->type_name("SOURCE");
    add_timeout(command, options->search.timeout);
    add_dir(command, options->search.dir);
    return [options] { return run_show(*options); };
}

}  // namespace highwater::cli
