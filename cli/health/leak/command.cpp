#include <fmt/core.h>

#include <csignal>
#include <cstdio>

#include "cli/health/commands.hpp"
#include "cli/health/json.hpp"
#include "cli/health/leak/curve.hpp"
#include "cli/health/leak/report.hpp"
#include "cli/health/leak/watch.hpp"
#include "cli/health/options.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/shell/table.hpp"
#include "cli/slurm/site.hpp"
#include "common/base/text.hpp"

namespace highwater::leak {
namespace {

using cli::Arguments;
using cli::Status;
using health::exclude;
using health::read_option;

struct Plan {
    Criteria criteria;
    Target target;
    Milliseconds interval = 10s;
    Milliseconds duration = Milliseconds::max();
};

struct Evidence {
    std::string subject;
    std::vector<Sample> samples;
};

Result<Plan> plan_for(const Arguments& arguments) {
    Plan plan;
    std::optional<std::uint64_t> least_jobs;
    std::optional<std::uint64_t> jobs;
    const auto valid = health::all_of(
        {exclude(
             arguments, "--from",
             {"PROCESS", "--once", "--save", "--interval", "--for", "--jobs", "--jobs-command"}),
         exclude(arguments, "--once", {"--interval", "--for"}),
         exclude(arguments, "--jobs", {"--jobs-command"}),
         read_option(arguments, "--interval", plan.interval),
         read_option(arguments, "--for", plan.duration),
         read_option(arguments, "--min-time", plan.criteria.least_time),
         read_option(arguments, "--min-jobs", least_jobs), read_option(arguments, "--jobs", jobs)});
    if (!valid) return fail(valid.error());
    if (plan.interval < 10ms) return fail("--interval is too short; give 10ms or more");
    if (arguments.has("--once") && !arguments.has("--save")) {
        return fail("--once needs somewhere to keep its samples; add --save FILE");
    }
    if (jobs && !arguments.has("--once")) {
        return fail("--jobs is the count for one sample; add --once, or use --jobs-command");
    }

    if (least_jobs) plan.criteria.least_jobs = static_cast<double>(*least_jobs);
    if (const auto axis = arguments.value("--against")) {
        plan.criteria.axis = *axis == "jobs" ? Axis::jobs : Axis::time;
    }
    if (const auto limit = arguments.value("--limit")) {
        plan.criteria.limit = parse_size(*limit);
        if (!plan.criteria.limit)
            return fail("--limit cannot be '" + *limit + "'; give a size such as 512M or 2G");
    }
    plan.target.name = arguments.value("PROCESS").value_or(plan.target.name);
    plan.target.pid = parse_number<pid_t>(plan.target.name);
    if (auto command = arguments.value("--jobs-command")) {
        plan.target.counter = count_by_command(std::move(*command));
    } else if (jobs) {
        plan.target.counter = [count = static_cast<double>(*jobs)](const Sample*, double) {
            return count;
        };
    }
    return plan;
}

volatile std::sig_atomic_t interrupted = 0;

// Ctrl-C ends the watch with a report, and a second one without.
void catch_interruptions() {
    struct sigaction action {};
    action.sa_handler = [](int) { interrupted = 1; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void sleep_until(Clock::time_point time) {
    while (interrupted == 0 && Clock::now() < time) {
        const auto left = std::chrono::ceil<Microseconds>(time - Clock::now());
        usleep(static_cast<useconds_t>(std::clamp<Microseconds>(left, 0s, 200ms).count()));
    }
}

// On a terminal one line is rewritten. A log gets a line when the verdict changes.
class Progress {
public:
    void show(const Diagnosis& diagnosis) {
        const std::string state =
            fmt::format("{} {}", diagnosis.restarts, verdict_text(diagnosis.verdict));
        if (!rewrites_ && shown_ == state) return;
        shown_ = state;
        const std::string line = fmt::format(
            "{}{} over {}, now {}: {}", diagnosis.restarts > 0 ? "since a restart, " : "",
            cli::counted(diagnosis.samples, "sample"), span_text(diagnosis.span, diagnosis.axis),
            amount_text(diagnosis.memory().points.back().y, Unit::bytes),
            verdict_text(diagnosis.verdict));
        fmt::print(stderr, "{}{}{}", rewrites_ ? "\r\033[K" : "", line, rewrites_ ? "" : "\n");
    }
    void clear() const {
        if (rewrites_) fmt::print(stderr, "\r\033[K");
    }

private:
    bool rewrites_ = isatty(STDERR_FILENO) != 0 && cli::environment("TERM") != "dumb";
    std::string shown_;
};

Result<> keep_watching(Watch& watch, const Plan& plan) {
    catch_interruptions();
    const bool until_sure = plan.duration == Milliseconds::max();
    fmt::print(
        stderr, "Watching {} every {} {}. Ctrl-C reports on what there is.\n",
        printable(watch.subject(), Charset::ascii), duration_text(plan.interval),
        until_sure ? "until it is steady or leaking" : "for " + duration_text(plan.duration));
    Progress progress;
    const auto end = until_sure ? Clock::time_point::max() : Clock::now() + plan.duration;
    Result<> outcome;
    while (outcome && Clock::now() < end) {
        const auto next = std::min(Clock::now() + plan.interval, end);
        if (const auto so_far = diagnose(watch.samples(), plan.criteria)) {
            progress.show(*so_far);
            const bool sure =
                so_far->verdict == Verdict::steady || so_far->verdict == Verdict::leaking;
            if (until_sure && sure) break;
        }
        sleep_until(next);
        if (interrupted != 0) break;
        outcome = watch.take_sample();
        // A daemon that is known by its name may be restarting.
        if (!outcome && outcome.error().code == ESRCH && !plan.target.pid) outcome = {};
    }
    progress.clear();
    if (outcome || outcome.error().code != ESRCH) return outcome;
    cli::complain(watch.subject() + " has ended");
    return {};
}

Result<Evidence> gather(const Arguments& arguments, const Plan& plan) {
    if (const auto path = arguments.value("--from")) {
        return load_samples(*path).map([&](std::vector<Sample> samples) {
            return Evidence{*path, std::move(samples)};
        });
    }
    const auto path = arguments.value("--save");
    auto journal = path ? Journal::open(*path) : Journal();
    if (!journal) return fail(journal.error());
    Watch watch(plan.target, std::move(*journal), arguments);
    auto watched = watch.take_sample();
    if (watched && !arguments.has("--once")) watched = keep_watching(watch, plan);
    if (!watched) return fail(watched.error());
    return Evidence{watch.subject(), watch.samples()};
}

Result<Status> conclude(const Arguments& arguments, const std::vector<Curve>& curves) {
    if (const auto path = arguments.value("--plot")) {
        const auto written = cli::write_output(path, draw_curves(curves));
        if (!written) return fail(written.error());
    }
    return curves.front().diagnosis->verdict == Verdict::leaking ? Status::finding : Status::fine;
}

Result<Status> run_leak(const Arguments& arguments) {
    const auto plan = plan_for(arguments);
    if (!plan) return fail(plan.error());
    const auto baseline = arguments.value("--baseline");
    const auto without = baseline ? load_samples(*baseline) : std::vector<Sample>{};
    if (!without) return fail(without.error());
    const auto evidence = gather(arguments, *plan);
    if (!evidence) return fail(evidence.error());

    const bool json = health::wants_json(arguments);
    const std::string& subject = evidence->subject;
    if (baseline) {
        const auto found = compare(evidence->samples, *without, plan->criteria);
        if (!found) return fail(found.error());
        cli::print(json ? health::to_json(*found, subject, *baseline)
                        : report_text(*found, subject, *baseline, cli::standard_output()));
        return conclude(arguments, {{subject, &found->with}, {*baseline, &found->without}});
    }
    const auto found = diagnose(evidence->samples, plan->criteria);
    if (!found) return fail(found.error());
    cli::print(json ? health::to_json(*found, subject)
                    : report_text(*found, subject, cli::standard_output()));
    return conclude(arguments, {{subject, &*found}});
}

}  // namespace
}  // namespace highwater::leak

highwater::cli::Command highwater::cli::leak_command() {
    return {"leak",
            "Tell whether a daemon is leaking",
            {{"PROCESS", "", "A name or a pid (default: slurmd)"},
             {"--interval", "TIME", "Between samples (default: 10s)"},
             {"--for", "TIME", "Watch this long (default: until it is steady or leaking)"},
             {"--save", "FILE", "Add the samples to this file, and judge them with those in it"},
             {"--once", "", "Take one sample, as from a timer; needs --save"},
             {"--from", "FILE", "Judge saved samples, or a table of jobs (or time) and rss_kib"},
             {"--baseline", "FILE", "Compare with a run that lacked the plugin in question"},
             {"--jobs", "N", "The jobs completed so far, for --once"},
             {"--jobs-command", "COMMAND", "A shell command that prints the jobs completed so far"},
             {"--against",
              "AXIS",
              "jobs or time (default: jobs, if any are counted)",
              {"jobs", "time"}},
             {"--min-jobs", "N", "Give no verdict on fewer jobs (default: 2000)"},
             {"--min-time", "TIME", "The same, against time (default: 10m)"},
             {"--limit", "SIZE", "Say when a leak will reach this (default: the node's memory)"},
             {"--plot", "FILE", "Draw the curve, as SVG"},
             dir_option(),
             health::format_option()},
            "  highwater leak --save slurmd.csv\n"
            "  highwater leak pbs_server --once --save /var/log/pbs_server.csv\n"
            "  highwater leak --from with.csv --baseline without.csv --plot leak.svg",
            leak::run_leak};
}
