#include <fmt/core.h>

#include <algorithm>

#include "cli/options.hpp"
#include "cli/shell/terminal.hpp"
#include "cli/show/export.hpp"
#include "cli/show/report.hpp"
#include "common/base/file.hpp"
#include "common/slurm/gpu_types.hpp"

namespace highwater::cli {
namespace {

struct ShowOptions {
    std::vector<std::string> jobs;
    std::string format = "text";
    JobSearch search;
};

// sinfo is asked only if its answer can matter, and never by an Epilog, which must not wait.
std::optional<GpuType> smaller_gpu_here(const FoundJob& job, const JobSearch& search) {
    const RunGpus gpus = job.gpus();
    if (search.from == "node" || job.array || !gpu_peak_is_telling(job.run, gpus)) {
        return std::nullopt;
    }
    static const std::vector<GpuType> types = read_gpu_types();
    return smaller_gpu_for(gpus, types);
}

// As in sacct, one word can list several jobs. A file's name can have a comma too.
std::vector<std::string> jobs_named_by(const std::vector<std::string>& words) {
    std::vector<std::string> jobs;
    for (const std::string& word : words) {
        const auto parts = split(word, ',');
        const auto is_id = [](std::string_view part) { return JobId::parse(part).has_value(); };
        if (!parts.empty() && std::ranges::all_of(parts, is_id) && !exists(word)) {
            jobs.insert(jobs.end(), parts.begin(), parts.end());
        } else {
            jobs.push_back(word);
        }
    }
    return jobs;
}

Result<> show(const std::optional<std::string>& name, const ShowOptions& options) {
    const auto target = target_of(name);
    if (!target) return fail(target.error());
    const auto job = find_job(*target, options.search);
    if (!job) return fail(job.error());
    const auto step = find_step(job->run, target->step());
    if (!step) return fail(step.error());

    if (options.format == "text") {
        const auto smaller =
            *step == nullptr ? smaller_gpu_here(*job, options.search) : std::nullopt;
        print_report(job_lines(*job, *step, standard_output().charset, smaller));
    } else {
        print(exported(*job, *step, options.format == "json" ? Notation::json : Notation::env));
    }
    return {};
}

// A job that cannot be shown does not hide those after it.
Result<Status> run_show(ShowOptions& options) {
    options.search.for_program = options.format != "text";
    options.jobs = jobs_named_by(options.jobs);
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
