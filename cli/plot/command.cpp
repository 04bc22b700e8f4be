#include "cli/jobs/records.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/plot/chart.hpp"
#include "cli/shell/output_file.hpp"

namespace highwater::cli {
namespace {

struct PlotOptions {
    std::optional<std::string> job;
    std::optional<std::string> output;
    std::optional<std::string> dir;
};

Result<FoundRecord> find(const Target& target, const PlotOptions& options) {
    if (!target.id) return read_record_file(target.file);
    auto found = find_on_node(state_folder(options.dir), *target.id);
    if (!found) return fail(found.error());
    if (*found) return std::move(**found);
    return fail("job " + target.id->job_text() +
                " has no record on this node, and accounting keeps no timeline; plot it on its "
                "own node, or submit with --mem-report=FILE and plot that file");
}

Result<Status> run_plot(const PlotOptions& options) {
    const auto target = target_of(options.job);
    if (!target) return fail(target.error());
    const auto found = find(*target, options);
    if (!found) return fail(found.error());
    return find_step(found->record, target->step())
        .and_then([&](const StepRecord* step) { return draw_chart(found->record, step); })
        .and_then([&](const std::string& svg) { return write_output(options.output, svg); })
        .map([] { return Status::fine; });
}

}  // namespace

Action declare_plot(CLI::App& command) {
    command.description("Draw a job's memory over time, as SVG");
    command.footer(
        "Examples:\n"
        "  highwater plot 123 -o job.svg            # on the job's node\n"
        "  highwater plot report.json -o job.svg    # from sbatch --mem-report=report.json");
    const auto options = std::make_shared<PlotOptions>();
    add_job(command, options->job);
    add_svg_file(command, "-o,--output", options->output, "The picture, or - for stdout")
        ->required();
    add_dir(command, options->dir);
    return [options] { return run_plot(*options); };
}

}  // namespace highwater::cli
