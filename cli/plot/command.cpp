#include "cli/jobs/records.hpp"
#include "cli/jobs/whole_job.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/plot/chart.hpp"
#include "cli/shell/output_file.hpp"

namespace highwater::cli {
namespace {

struct PlotOptions {
    std::optional<std::string> job;
    std::optional<std::string> output;
    std::string from;  // empty: whichever source has the job
    Milliseconds timeout = 20s;
    std::optional<std::string> dir;
};

Result<std::string> plot_node(const Record& record, const std::string& step_id) {
    return find_step(record, step_id).and_then([&](const StepRecord* step) {
        return draw_chart(record, step);
    });
}

Result<std::string> plot_nodes(const Result<WholeJob>& whole, const JobId& id) {
    if (!whole) return fail(whole.error());
    return NodeSpread::of(whole->job, id.step).and_then([&](const NodeSpread& spread) {
        return draw_chart(spread, whole->advice);
    });
}

Result<std::string> plot_job(const JobId& id, const PlotOptions& options) {
    const std::string& from = options.from;
    const auto from_history = [&] {
        const std::string& history = this_site().settings.history;
        return plot_nodes(find_in_history(history, id, ask_accounting(id, options.timeout)), id);
    };
    if (from == "history") return from_history();
    if (from == "accounting") return fail("accounting keeps no timeline; leave --from out");
    if (!from.empty() && from != "node") return plot_nodes(find_in_archive(from, id), id);

    const auto found = find_on_node(state_folder(options.dir), id);
    if (!found) return fail(found.error());
    const bool use_history = from.empty() && !this_site().settings.history.empty();
    if (!*found) {
        if (use_history) return from_history();
        return fail("job " + id.job_text() +
                    " has no record on this node, and accounting keeps no timeline; plot it on its "
                    "own node, or submit with --mem-report=FILE and plot that file");
    }
    if (use_history && (*found)->is_part_of_ended_job()) {
        if (auto picture = from_history()) return picture;
    }
    return plot_node((*found)->record, id.step);
}

Result<std::string> plot_target(const Target& target, const PlotOptions& options) {
    if (target.id) return plot_job(*target.id, options);
    if (!options.from.empty()) return fail("--from is for a job id, not a file; leave it out");
    return read_record_file(target.file).and_then([](const FoundRecord& found) {
        return plot_node(found.record, "");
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
        .add_option("--from", options->from, "Use only this: node, history or an archive's path")
        ->type_name("SOURCE");
    add_timeout(command, options->timeout);
    add_dir(command, options->dir);
    return [options] { return run_plot(*options); };
}

}  // namespace highwater::cli
