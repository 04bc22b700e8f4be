#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/plot/chart.hpp"
#include "cli/shell/output_file.hpp"

namespace highwater::cli {
namespace {

struct PlotOptions {
    std::optional<std::string> job;
    std::optional<std::string> output;
    JobSearch search;
};

// Accounting keeps no timeline, so a job that was found only there gets the reason why it has no
// record: the history's or, at a site without one, this node's.
Result<FoundJob> find_records(const Target& target, JobSearch search) {
    if (search.from == "accounting") return fail("accounting keeps no timeline; leave --from out");
    const bool has_history = !this_site().settings.history.empty();
    if (!target.id || !search.from.empty()) return find_job(target, search);
    if (has_history) {
        auto job = find_job(target, search);
        if (job && !job->nodes.empty()) return job;
        search.from = job && job->this_node ? "node" : "history";
        return find_job(target, search);
    }
    search.from = "node";
    auto job = find_job(target, search);
    if (job || job.error().code != ESRCH) return job;
    return fail("job " + target.id->job_text() +
                " has no record on this node, and accounting keeps no timeline; plot it on its "
                "own node, or submit with --mem-report=FILE and plot that file");
}

Result<std::string> plot_target(const Target& target, const PlotOptions& options) {
    return find_records(target, options.search).and_then([&](const FoundJob& job) {
        return find_step(job.run, target.step()).and_then([&](const RunStep* step) {
            return draw_chart(job, step);
        });
    });
}

Result<Status> run_plot(const PlotOptions& options) {
    return target_of(options.job)
        .and_then([&](const Target& target) { return plot_target(target, options); })
        .and_then([&](const std::string& svg) { return write_output(options.output, svg); })
        .map([] { return Status::fine; });
}

}  // namespace

Action declare_plot(CLI::App& command) {
    command.description("Draw a job's memory over time, as SVG");
    command.footer(
        "Examples:\n"
        "  highwater plot 123 -o job.svg            # with history=, or on the job's node\n"
        "  highwater plot report.json -o job.svg    # from sbatch --mem-report=report.json");
    const auto options = std::make_shared<PlotOptions>();
    add_job(command, options->job);
    add_svg_file(command, "-o,--output", options->output, "The picture, or - for stdout")
        ->required();
    command
        .add_option("--from", options->search.from,
                    "Use only this: node, history or an archive's path")
        ->type_name("SOURCE");
    add_timeout(command, options->search.timeout);
    add_dir(command, options->search.dir);
    return [options] { return run_plot(*options); };
}

}  // namespace highwater::cli
