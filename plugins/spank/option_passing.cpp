#include "plugins/spank/batch_options.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"

namespace highwater {
namespace {

// "JOB,NODE,REPORTS,INTERVAL,WARNING". The id keeps it from a job that this one submits.
constexpr const char* variable = "HIGHWATER_BATCH_OPTIONS";

}  // namespace

void export_batch_options(spank_t spank, const StepContext& batch, const UserOptions& options) {
    const bool reports = options.report || options.report_file;
    if (!reports && !options.interval && !options.warn) return;

    std::string warn = options.warn ? std::to_string(options.warn->percent) : "";
    if (options.warn && options.warn->signal) warn += fmt::format(":{}", *options.warn->signal);
    const JobFacts& job = batch.recording.job;
    const std::string value = fmt::format("{},{},{:d},{}ms,{}", job.id, job.node, reports,
                                          options.interval.value_or(0ms).count(), warn);
    spank_setenv(spank, variable, value.c_str(), 1);

    // Each srun would otherwise take sbatch's options for its own, and report and warn again.
    for (const char* option : {"report", "warn", "interval"}) {
        const auto name = fmt::format("SLURM_SPANK__SLURM_SPANK_OPTION_highwater_mem_{}", option);
        spank_unsetenv(spank, name.c_str());
    }
}

bool import_batch_options(spank_t spank, const StepContext& step, UserOptions& options) {
    const std::string value = job_variable(spank, variable).value_or("");
    std::string_view fields = value;
    const JobFacts& job = step.recording.job;
    if (parse_number<std::uint32_t>(take_until(fields, ',')) != job.id) return false;

    const bool beside_batch = take_until(fields, ',') == job.node;
    const bool reports = take_until(fields, ',') == "1";
    const auto interval = known(parse_interval_option(take_until(fields, ',')));
    if (!options.interval) options.interval = interval;

    // On its own node, the batch step watches for all.
    if (!options.warn && !beside_batch) options.warn = known(parse_warn_option(fields));
    return reports;
}

}  // namespace highwater
