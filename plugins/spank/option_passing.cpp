#include "plugins/spank/option_passing.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "common/base/text.hpp"
#include "plugins/spank/command_line.hpp"

namespace highwater {
namespace {

constexpr const char* step_options_variable = "SLURM_HIGHWATER_OPTIONS";
constexpr const char* job_options_variable = "SLURM_HIGHWATER_JOB_OPTIONS";

// Slurm's variables. slurmstepd reads each under this name, and the commands with a prefix.
constexpr std::array slurm_option_variables{
    std::pair{Option::report, "_SLURM_SPANK_OPTION_highwater_mem_report"},
    std::pair{Option::warn, "_SLURM_SPANK_OPTION_highwater_mem_warn"},
    std::pair{Option::interval, "_SLURM_SPANK_OPTION_highwater_mem_interval"}};

std::string as_commands_read_it(const char* name) { return std::string("SLURM_SPANK_") + name; }

std::string own_variable(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

}  // namespace

void drop_inherited_options() {
    const bool makes_a_job = spank_context() == S_CTX_ALLOCATOR;
    const std::string job = own_variable("SLURM_JOB_ID");
    const std::string job_options = own_variable(job_options_variable);

    // salloc sets the variable before it has a job id, so the first srun puts that in.
    const bool from_salloc = job_options.starts_with(',');
    if (makes_a_job || (from_salloc && job.empty())) {
        unsetenv(job_options_variable);
    } else if (from_salloc) {
        setenv(job_options_variable, (job + job_options).c_str(), 1);
    }

    // A user may also set the commands' variables on purpose, as defaults.
    const bool left_by_a_job = from_salloc || (makes_a_job && !job.empty());
    for (const auto& [option, name] : slurm_option_variables) {
        unsetenv(name);
        if (left_by_a_job) unsetenv(as_commands_read_it(name).c_str());
    }
    unsetenv(step_options_variable);
}

// SPANK does not tell sbatch from salloc, so both set both. The batch step replaces the job's
// variable, and each srun the step's.
void export_command_options(const UserOptions& options) {
    if (options == UserOptions{}) return;
    const std::string text = options_text(options);
    setenv(step_options_variable, text.c_str(), 1);
    if (spank_context() == S_CTX_ALLOCATOR) setenv(job_options_variable, (",," + text).c_str(), 1);
}

UserOptions take_step_options(spank_t spank, const StepContext& step, UserOptions from_slurm) {
    if (step.is_extern()) return {};
    UserOptions options = std::move(from_slurm);

    // Under --export-file these are all that arrives. If they stayed, each srun would take them for
    // its own, and report and warn again.
    for (const auto& [option, name] : slurm_option_variables) {
        const std::string variable = as_commands_read_it(name);
        const auto value = step.is_batch() ? job_variable(spank, variable.c_str()) : std::nullopt;
        if (!value) continue;
        static_cast<void>(apply_option(options, option, *value));
        spank_unsetenv(spank, variable.c_str());
    }
    if (const auto text = job_variable(spank, step_options_variable)) {
        options = parse_options_text(*text);
        spank_unsetenv(spank, step_options_variable);
    }
    return options;
}

void export_batch_options(spank_t spank, const StepContext& batch, UserOptions options) {
    if (options == UserOptions{}) return;
    if (options.reports()) options.report = true;
    options.report_file.reset();
    const JobFacts& job = batch.recording.job;
    const std::string value = fmt::format("{},{},{}", job.id, job.node, options_text(options));
    spank_setenv(spank, job_options_variable, value.c_str(), 1);
}

bool import_job_options(spank_t spank, const StepContext& step, UserOptions& options) {
    const auto value = job_variable(spank, job_options_variable);
    if (!value) return false;

    std::string_view fields = *value;
    const JobFacts& job = step.recording.job;
    const auto owner = parse_number<std::uint32_t>(take_until(fields, ','));
    if (!owner || (owner != job.id && owner != job.het_leader)) return false;
    const std::string_view batch_node = take_until(fields, ',');
    const UserOptions inherited = parse_options_text(fields);

    if (!options.interval) options.interval = inherited.interval;

    // On its own node, the batch step watches for all of its job.
    if (!options.warn && (batch_node != job.node || owner != job.id)) options.warn = inherited.warn;

    if (!batch_node.empty() && inherited.reports()) return owner == job.id;
    if (!options.report && !options.report_file) {
        options.report = inherited.report;
        options.report_file = inherited.report_file;
    }
    return false;
}

}  // namespace highwater
