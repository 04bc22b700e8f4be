#include "cli/jobs/records.hpp"
#include "cli/plot/chart.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/slurm/site.hpp"
#include "cli/subcommands.hpp"

namespace highwater::cli {
namespace {

Result<FoundRecord> find(const Target& target, const Arguments& arguments) {
    if (!target.id) return read_record_file(target.file);
    auto found = find_on_node(settings_here(arguments).dir, *target.id);
    if (!found) return fail(found.error());
    if (*found) return std::move(**found);
    return fail("job " + target.id->job_text() +
                " has no record on this node, and accounting keeps no timeline; plot it on its "
                "own node, or submit with --mem-report=FILE and plot that file");
}

Result<Status> run_plot(const Arguments& arguments) {
    const auto target = target_of(arguments);
    if (!target) return fail(target.error());
    const auto found = find(*target, arguments);
    if (!found) return fail(found.error());
    return find_step(found->record, target->step())
        .and_then([&](const StepRecord* step) { return draw_chart(found->record, step); })
        .and_then(
            [&](const std::string& svg) { return write_output(arguments.value("--output"), svg); })
        .map([] { return Status::fine; });
}

}  // namespace

Command plot_command() {
    return {"plot",
            "Draw a job's memory over time, as SVG",
            {target_option(),
             {.names = "-o,--output",
              .value = "FILE",
              .help = "The picture, or - for stdout",
              .required = true},
             dir_option()},
            "  highwater plot 123 -o job.svg            # on the job's node\n"
            "  highwater plot report.json -o job.svg    # from sbatch --mem-report=report.json",
            run_plot};
}

}  // namespace highwater::cli
