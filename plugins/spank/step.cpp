#include "plugins/spank/step.hpp"

#include <fmt/core.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "common/advice/advice.hpp"
#include "common/record/json.hpp"
#include "common/sampler/wire.hpp"
#include "plugins/barrier.hpp"
#include "plugins/spank/batch_options.hpp"

namespace highwater {
namespace {

// A warning is of use only if it comes before the limit is reached.
constexpr Milliseconds interval_with_warning = 250ms;

void tell_user(const Lines& lines) {
    for (const std::string& line : lines) slurm_spank_log("highwater: %s", line.c_str());
}

// Writing to the job's stderr can block, which the sampler must not.
Warning make_warning(const WarnOption& option, const StepContext& context) {
    const JobFacts& job = context.recording.job;
    const std::string subject = context.is_batch() ? fmt::format("job {} on {}", job.id, job.node)
                                                   : fmt::format("step {}.{} on {}", job.id,
                                                                 context.recording.step, job.node);
    const auto deliver = [option, subject](const NearLimit& near) {
        catch_exceptions("the warning", [&] {
            const std::string action =
                option.signal ? fmt::format("; sending signal {}", *option.signal) : "";
            tell_user({fmt::format("warning: {} needs {}, past {}% of its limit of {}{}", subject,
                                   size_text(near.need), option.percent,
                                   mem_option_text(near.limit), action)});
            if (!option.signal) return;
            for (const pid_t process : near.processes) kill(process, *option.signal);
        });
    };
    return {option.percent,
            [deliver](NearLimit near) { std::thread(deliver, std::move(near)).detach(); }};
}

}  // namespace

Step::Step(spank_t spank, Settings settings, UserOptions options)
    : context_(StepContext::read(spank)),
      settings_(std::move(settings)),
      options_(std::move(options)) {
    if (context_.is_extern()) options_ = {};
    if (!context_.is_batch()) batch_step_reports_ = import_batch_options(spank, context_, options_);
    const bool has_own_output = context_.recording.step != "interactive" && !context_.is_extern();
    if (settings_.report && has_own_output && !batch_step_reports_) options_.report = true;
    if (context_.is_batch()) export_batch_options(spank, context_, options_);

    if (options_.warn) settings_.interval = std::min(settings_.interval, interval_with_warning);
    if (options_.interval) settings_.interval = std::min(settings_.interval, *options_.interval);

    StepSetup setup = basic_setup(settings_);
    setup.recording = context_.recording;
    if (options_.warn) setup.warning = make_warning(*options_.warn, context_);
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

void Step::task_forked(spank_t spank) {
    if (!active_ || monitor_.launched()) return;
    if (context_.is_extern()) {
        // SPANK names no task here. Up to Slurm 24.11 there is one, and it is our only child.
        const auto children = read_file(fmt::format("/proc/{0}/task/{0}/children", stepd_));
        const auto pids = parse_pids(children.value_or(""));
        monitor_.add_task({0, pids.empty() ? 0 : pids.front()});
    } else {
        monitor_.add_task({item<std::uint32_t>(spank, S_TASK_GLOBAL_ID).value(),
                           item<pid_t>(spank, S_TASK_PID).value()});
    }
    if (context_.is_extern() || ++forked_ == context_.local_tasks) monitor_.launch();
}

void Step::task_exited(spank_t spank) {
    if (!active_) return;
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
}

void Step::report_end() {
    reported_end_ = true;
    own_record_ = monitor_.record();
    if (!own_record_) return;

    // srun returns as soon as this hook does, and a report on the job must not miss this step.
    // Otherwise the saving is left to the exit hook, which srun does not wait for.
    const bool reports_on_job = context_.is_batch() && (options_.report || options_.report_file);
    if (reports_on_job || batch_step_reports_) save(reports_on_job);

    const Record& record = job_record_ ? *job_record_ : *own_record_;
    if (options_.report && context_.first_node) {
        const StepRecord* step = context_.is_batch() ? nullptr : &record.steps.front();
        tell_user(report_lines(record, step, context_.charset));
    } else if (!context_.is_extern()) {
        explain_kills(*own_record_);
    }
    if (options_.report_file && (context_.first_node || names_the_node(*options_.report_file))) {
        write_report_file(record);
    }
}

void Step::save(bool want_job) {
    if (!own_record_) return;
    saved_ = true;
    SaveStep request = save_request(*own_record_, settings_.dir);
    request.want_job = want_job;
    const auto job = write_through_helper(*monitor_.helper(), wire::frame(request));
    if (!job) {
        log_for_admin(fmt::format(
            "saving this step's record in {}: {}; check that folder, or move it with dir=",
            settings_.dir, job.error().message));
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
    const JobFacts& job = record.job;
    const std::string name =
        expand_pattern(*options_.report_file,
                       {job.id, context_.recording.step, job.node, job.array_id, job.array_task});
    const WriteForUser request{context_.user, std::filesystem::path(working_folder_) / name,
                               to_json(record) + "\n"};
    const auto written = write_through_helper(*monitor_.helper(), wire::frame(request));
    if (written) return;
    const bool late = written.error().code == ETIMEDOUT;
    tell_user({printable(
        fmt::format("--mem-report: {}; {}", written.error().message,
                    late ? name + " may appear later" : "name a file that you can write"),
        context_.charset)});
}

}  // namespace highwater
