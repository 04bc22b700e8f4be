#include "plugins/spank/step.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "common/advice/suggestion.hpp"
#include "common/advice/wasteful.hpp"
#include "common/kernel/proc.hpp"
#include "common/record/json.hpp"
#include "common/sampler/wire.hpp"
#include "common/slurm/file_pattern.hpp"
#include "plugins/barrier.hpp"
#include "plugins/spank/option_passing.hpp"
#include "plugins/spank/signal_processes.hpp"
#include "plugins/task_epilog.hpp"

namespace highwater {
namespace {

// A warning is of use only if it comes before the limit is reached.
constexpr Milliseconds interval_with_warning = 250ms;

void tell_user(const Lines& lines) {
    for (const std::string& line : lines) slurm_spank_log("highwater: %s", line.c_str());
}

// For good, from a shell's profile. Only names that begin with SLURM survive --export=NONE.
bool has_opted_out(spank_t spank) {
    UserOptions standing;
    const auto value = job_variable(spank, "SLURM_HIGHWATER_REPORT");
    return value && apply_report_option(standing, *value) && standing.report == false;
}

Warning make_warning(const WarnOption& option, const StepContext& context,
                     const std::shared_ptr<JobOutput>& output) {
    const JobFacts& job = context.recording.job;
    const std::string subject =
        context.is_batch()
            ? fmt::format("job {} on {}", job.id_text(), job.node)
            : fmt::format("step {}.{} on {}", job.id_text(), context.recording.step, job.node);
    const auto give = [option, subject, output](const NearLimit& near) {
        if (option.signal) signal_processes(near.list_processes, *option.signal);
        output->say(
            fmt::format("warning: {} needs {}, past {}% of its limit of {}{}", subject,
                        size_text(near.need), option.percent, mem_option_text(near.limit),
                        option.signal ? fmt::format("; sending signal {}", *option.signal) : ""));
    };
    return {option.percent, give};
}

}  // namespace

Step::Step(spank_t spank, Settings settings, UserOptions options)
    : context_(StepContext::read(spank)),
      settings_(std::move(settings)),
      options_(take_step_options(spank, context_, std::move(options))) {
    if (!context_.is_batch()) batch_step_reports_ = import_job_options(spank, context_, options_);
    const bool has_own_output = context_.recording.step != "interactive" && !context_.is_extern();
    if (settings_.report != Reporting::none && has_own_output && !batch_step_reports_ &&
        !options_.report && !has_opted_out(spank)) {
        options_.report = true;
        only_if_it_matters_ = settings_.report == Reporting::wasteful;
    }
    if (context_.is_batch()) {
        export_batch_options(spank, context_, options_);
        restart_count_.emplace(spank);
    }
    if (options_.report_file && !context_.first_node && !names_the_node(*options_.report_file)) {
        options_.report_file.reset();
    }
    if (options_.report_file) report_stream_ = standard_stream(*options_.report_file);
    if (options_.warn || report_stream_) {
        output_ = std::make_shared<JobOutput>(report_stream_, log_for_admin);
    }

    for (Milliseconds* interval : {&settings_.interval, &settings_.idle_interval}) {
        if (options_.warn) *interval = std::min(*interval, interval_with_warning);
        if (options_.interval) *interval = std::min(*interval, *options_.interval);
    }

    StepSetup setup = basic_setup(settings_);
    setup.recording = context_.recording;
    if (options_.warn) setup.warning = make_warning(*options_.warn, context_, output_);
    active_ = monitor_.start(std::move(setup));
}

// slurmstepd is in the job's folder only now. Under contain_spank not even now.
void Step::note_working_folder(spank_t spank) {
    if (!options_.report_file) return;
    std::error_code ignored;
    working_folder_ = std::filesystem::current_path(ignored);
    if (working_folder_.size() <= 1)
        working_folder_ = job_variable(spank, "SLURM_SUBMIT_DIR").value_or("/");
}

// This runs in the task's own process, just before its exec.
void Step::prepare_task(spank_t spank) const {
    time_limit_.note_in_task(spank);
    if (restart_count_) restart_count_->export_identity(spank, context_.recording.job);
    if (active_ && output_ && item<int>(spank, S_TASK_ID) == 0) output_->hand_over_stream();
}

void Step::task_forked(spank_t spank) {
    if (!active_ || monitor_.launched()) return;
    if (context_.is_extern()) {
        // SPANK names no task here. Up to Slurm 24.11 there is one, and it is our only child.
        const auto children = read_file(fmt::format("/proc/{0}/task/{0}/children", stepd_));
        const auto pids = parse_pids(children.value_or(""));
        monitor_.add_task({0, pids.empty() ? 0 : pids.front()});
    } else {
        const std::uint32_t task = item<std::uint32_t>(spank, S_TASK_GLOBAL_ID).value();
        if (forked_ == 0) first_task_ = task;
        monitor_.add_task({task, item<pid_t>(spank, S_TASK_PID).value()});
    }
    if (context_.is_extern() || ++forked_ == context_.local_tasks) monitor_.launch();
}

void Step::task_exited(spank_t spank) {
    if (!active_) return;
    if (getpid() == stepd_) announce_task_epilog_ended();

    // Slurm has by now put these in the environment itself.
    if (restart_count_) context_.recording.job.restart_count = BatchRestartCount::read(spank);
    if (options_.report_file) user_name_ = job_variable(spank, "SLURM_JOB_USER");

    if (const auto status = item<int>(spank, S_TASK_EXIT_STATUS)) {
        keep_larger(ending_, {ending_of(*status)});
    }
    const auto task = monitor_.task_with(item<pid_t>(spank, S_TASK_PID).value());
    auto snapshot = monitor_.latest();
    const TaskFigures* figures = task && snapshot ? snapshot->task(*task) : nullptr;
    if (task && (figures == nullptr || !figures->ended)) monitor_.finish_task(*task);

    if (++exited_ == context_.local_tasks) {
        // This is the last chance to read cgroup v1, and to reach srun's terminal. A batch job's
        // output is open for longer.
        monitor_.finish();
        if (!context_.is_batch()) report_end();
        return;
    }

    // The other ranks of an MPI program may now hang, so the first kill is explained at once.
    snapshot = monitor_.latest();
    if (explained_kills_ > 0 || !snapshot || snapshot->oom_victims == 0) return;
    if (const auto record = monitor_.record()) explain_kills(*record);
}

void Step::exit() {
    if (!active_ || !monitor_.launched()) return;
    monitor_.finish();
    if (!reported_end_) report_end();
    if (!saved_) save(false);
    if (!settings_.trace.empty()) save_trace();
}

// It is written as the job's user, since the folder is likely to be one that anybody can write.
void Step::save_trace() const {
    auto trace = monitor_.trace();
    if (!trace) return;
    const JobFacts& job = context_.recording.job;
    const WriteForUser request{context_.user,
                               fmt::format("{}/{}.{}.{}.jsonl", settings_.trace, job.id,
                                           context_.recording.step, job.node),
                               std::move(*trace)};
    const auto written = write_through_helper(*monitor_.helper(), wire::frame(request));
    if (!written) log_for_admin(written.error().message + "; let users write to the trace= folder");
}

void Step::report_end() {
    reported_end_ = true;
    if (output_) output_->flush();
    own_record_ = monitor_.record();
    if (!own_record_) {
        if (report_stream_) static_cast<void>(output_->write_stream(""));
        return;
    }
    own_record_->job.restart_count = context_.recording.job.restart_count;
    own_record_->job.time_limit = time_limit_.value();
    own_record_->steps.front().ending = ending_;

    // srun returns as soon as this hook does, and a report on the job must not miss this step.
    // Otherwise the saving is left to the exit hook, which srun does not wait for.
    const bool reports_on_job = context_.is_batch() && options_.reports();
    const bool one_of_several = !context_.is_batch() && !context_.recording.request.whole_job &&
                                options_.report.value_or(false) && !only_if_it_matters_ &&
                                context_.first_node;
    if (reports_on_job || one_of_several || batch_step_reports_)
        save(reports_on_job || one_of_several);

    const Record& record = job_record_ && reports_on_job ? *job_record_ : *own_record_;
    if (options_.report.value_or(false) && context_.first_node &&
        (!only_if_it_matters_ || matters(record))) {
        // Under salloc, the last step's advice is thus the session's.
        const StepRecord* in_job =
            job_record_ ? job_record_->step(context_.recording.step) : nullptr;
        const StepRecord* step = context_.is_batch() ? nullptr : &record.steps.front();
        tell_user(one_of_several && in_job != nullptr
                      ? report_lines(*job_record_, in_job, context_.charset)
                      : report_lines(record, step, context_.charset));
        if (only_if_it_matters_) {
            tell_user({"  opt out     --mem-report=no, or export SLURM_HIGHWATER_REPORT=no"});
        }
    } else if (!context_.is_extern()) {
        explain_kills(*own_record_);
    }
    if (options_.report_file) write_report_file(record);
}

// One step under salloc cannot tell how much of the job's request the others use.
bool Step::matters(const Record& record) const {
    const bool whole_job =
        context_.is_batch() ? job_record_.has_value() : record.steps.front().request.whole_job;
    return record.usage.oom_kills > 0U || (whole_job && is_wasteful(record, settings_.wasteful));
}

void Step::save(bool want_job) {
    if (!own_record_) return;
    saved_ = true;
    SaveStep request = save_request(*own_record_, settings_.dir);
    request.want_job = want_job;
    const auto job = write_through_helper(*monitor_.helper(), wire::frame(request));
    if (!job) {
        log_write_error("saving this step's record", settings_, job.error());
    } else if (want_job) {
        job_record_ = known(parse_record(*job));
    }
}

// When hundreds of nodes run out together, all but the first say so in one line.
void Step::explain_kills(const Record& record) {
    const StepRecord& step = record.steps.front();
    if (step.usage.oom_kills.value_or(0) <= explained_kills_) return;
    const bool brief = !context_.first_node && record.job.node_count > 4U;
    Lines lines = oom_lines(record, step, context_.charset);
    if (brief || explained_kills_ > 0) lines.resize(1);
    explained_kills_ = *step.usage.oom_kills;
    tell_user(lines);
}

void Step::write_report_file(const Record& record) const {
    const std::string name = expand_pattern(
        *options_.report_file,
        {context_.recording.job, context_.recording.step,
         user_name_.value_or(std::to_string(context_.user.uid)), context_.node_index, first_task_});
    const WriteForUser request{context_.user, std::filesystem::path(working_folder_) / name,
                               to_report_json(record) + "\n"};
    const Result<> written =
        report_stream_
            ? output_->write_stream(request.text)
            : write_through_helper(*monitor_.helper(), wire::frame(request)).map([](auto&&) {});
    if (written) return;
    const bool late = written.error().code == ETIMEDOUT || written.error().code == EINPROGRESS;
    tell_user({printable(
        fmt::format("--mem-report: {}; {}", written.error().message,
                    late ? name + " may appear later" : "name a file that you can write"),
        context_.charset)});
}

}  // namespace highwater
