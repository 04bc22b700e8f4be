#include <fmt/core.h>

#include <csignal>
#include <cstdio>

#include "cli/leak/curve.hpp"
#include "cli/leak/report.hpp"
#include "cli/leak/watch.hpp"
#include "cli/options.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/shell/table.hpp"
#include "common/base/text.hpp"
#include "common/slurm/site.hpp"

namespace highwater::leak {
namespace {

using cli::Status;

struct LeakOptions {
    std::optional<std::string> process;
    Milliseconds interval = 10s;
    Milliseconds duration = Milliseconds::max();
    std::optional<std::string> save;
    bool once = false;
    std::optional<std::string> from;
    std::optional<std::string> baseline;
    std::optional<std::uint64_t> jobs;
    std::optional<std::string> jobs_command;
    std::string against;
    std::optional<std::uint64_t> min_jobs;
    Milliseconds min_time = Criteria{}.least_time;
    std::optional<Bytes> limit;
    std::optional<std::string> plot;
    std::optional<std::string> dir;
    std::string format = "text";
};

struct Evidence {
    std::string subject;
    std::vector<Sample> samples;
};

Result<> check_combination(const CLI::App& command, const LeakOptions& options) {
    for (const Result<>& allowed : {cli::exclude(command, "--from",
                                                 {"PROCESS", "--once", "--save", "--interval",
                                                  "--for", "--jobs", "--jobs-command"}),
                                    cli::exclude(command, "--once", {"--interval", "--for"}),
                                    cli::exclude(command, "--jobs", {"--jobs-command"})}) {
        if (!allowed) return allowed;
    }
    if (options.interval < 10ms) return fail("--interval is too short; give 10ms or more");
    if (options.once && !options.save) {
        return fail("--once needs somewhere to keep its samples; add --save FILE");
    }
    if (options.jobs && !options.once) {
        return fail("--jobs is the count for one sample; add --once, or use --jobs-command");
    }
    return {};
}

Criteria criteria_of(const LeakOptions& options) {
    Criteria criteria;
    if (!options.against.empty())
        criteria.axis = options.against == "jobs" ? Axis::jobs : Axis::time;
    if (options.min_jobs) criteria.least_jobs = static_cast<double>(*options.min_jobs);
    criteria.least_time = options.min_time;
    criteria.limit = options.limit;
    return criteria;
}

Target target_of(const LeakOptions& options) {
    Target target;
    target.name = options.process.value_or(target.name);
    target.pid = parse_number<pid_t>(target.name);
    target.counts_jobs = options.against != "time";
    target.dir = options.dir;
    if (options.jobs_command) {
        target.counter = count_by_command(*options.jobs_command);
    } else if (options.jobs) {
        target.counter = [count = static_cast<double>(*options.jobs)](const Sample*, double) {
            return count;
        };
    }
    return target;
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
    bool rewrites_ = isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
    std::string shown_;
};

Result<> keep_watching(Watch& watch, const LeakOptions& options) {
    catch_interruptions();
    const bool until_sure = options.duration == Milliseconds::max();
    fmt::print(
        stderr, "Watching {} every {} {}. Ctrl-C reports on what there is.\n",
        printable(watch.subject(), Charset::ascii), duration_text(options.interval),
        until_sure ? "until it is steady or leaking" : "for " + duration_text(options.duration));
    Progress progress;
    const auto end = until_sure ? Clock::time_point::max() : Clock::now() + options.duration;
    Result<> outcome;
    while (outcome && Clock::now() < end) {
        const auto next = std::min(Clock::now() + options.interval, end);
        if (const auto so_far = diagnose(watch.samples(), criteria_of(options))) {
            progress.show(*so_far);
            const bool sure =
                so_far->verdict == Verdict::steady || so_far->verdict == Verdict::leaking;
            if (until_sure && sure) break;
        }
        sleep_until(next);
        if (interrupted != 0) break;
        outcome = watch.take_sample();
        // A daemon that is known by its name may be restarting.
        if (!outcome && outcome.error().code == ESRCH && !target_of(options).pid) outcome = {};
    }
    progress.clear();
    if (outcome || outcome.error().code != ESRCH) return outcome;
    cli::complain(watch.subject() + " has ended");
    return {};
}

Result<Evidence> gather(const LeakOptions& options) {
    if (const auto& path = options.from) {
        return load_samples(*path).map([&](std::vector<Sample> samples) {
            return Evidence{*path, std::move(samples)};
        });
    }
    const auto& path = options.save;
    auto journal = path ? Journal::open(*path) : Journal();
    if (!journal) return fail(journal.error());
    Watch watch(target_of(options), std::move(*journal));
    auto watched = watch.take_sample();
    if (watched && !options.once) watched = keep_watching(watch, options);
    if (!watched) return fail(watched.error());
    return Evidence{watch.subject(), watch.samples()};
}

Result<Status> conclude(const LeakOptions& options, const std::vector<Curve>& curves) {
    if (const auto& path = options.plot) {
        const auto written = cli::write_output(path, draw_curves(curves));
        if (!written) return fail(written.error());
    }
    return curves.front().diagnosis->verdict == Verdict::leaking ? Status::finding : Status::fine;
}

Result<Status> run_leak(const LeakOptions& options) {
    const auto& baseline = options.baseline;
    const auto without = baseline ? load_samples(*baseline) : std::vector<Sample>{};
    if (!without) return fail(without.error());
    const auto evidence = gather(options);
    if (!evidence) return fail(evidence.error());

    const bool json = options.format == "json";
    const std::string& subject = evidence->subject;
    if (baseline) {
        const auto found = compare(evidence->samples, *without, criteria_of(options));
        if (!found) return fail(found.error());
        cli::print(json ? report_json(*found, subject, *baseline)
                        : report_text(*found, subject, *baseline, cli::standard_output()));
        return conclude(options, {{subject, &found->with}, {*baseline, &found->without}});
    }
    const auto found = diagnose(evidence->samples, criteria_of(options));
    if (!found) return fail(found.error());
    cli::print(json ? report_json(*found, subject)
                    : report_text(*found, subject, cli::standard_output()));
    return conclude(options, {{subject, &*found}});
}

}  // namespace
}  // namespace highwater::leak

highwater::cli::Action highwater::cli::declare_leak(CLI::App& command) {
    command.description("Tell whether a daemon is leaking");
    command.footer(
        "Examples:\n"
        "  highwater leak --save slurmd.csv\n"
        "  highwater leak pbs_server --once --save /var/log/pbs_server.csv\n"
        "  highwater leak --from with.csv --baseline without.csv --plot leak.svg");
    const auto options = std::make_shared<leak::LeakOptions>();
    add_text(command, "PROCESS", options->process, "A name or a pid (default: slurmd)")
        ->type_name("");
    add_duration(command, "--interval", options->interval, "Between samples (default: 10s)");
    add_duration(command, "--for", options->duration,
                 "Watch this long (default: until it is steady or leaking)");
    add_text(command, "--save", options->save,
             "Add the samples to this file, and judge them with those in it")
        ->type_name("FILE");
    command.add_flag("--once", options->once, "Take one sample, as from a timer; needs --save");
    add_text(command, "--from", options->from,
             "Judge saved samples, or a table of jobs (or time) and rss_kib")
        ->type_name("FILE");
    add_text(command, "--baseline", options->baseline,
             "Compare with a run that lacked the plugin in question")
        ->type_name("FILE");
    add_count(command, "--jobs", options->jobs, "The jobs completed so far, for --once");
    add_text(command, "--jobs-command", options->jobs_command,
             "A shell command that prints the jobs completed so far")
        ->type_name("COMMAND");
    add_choice(command, "--against", options->against,
               "jobs or time (default: jobs, if any are counted)", {"jobs", "time"})
        ->type_name("AXIS");
    add_count(command, "--min-jobs", options->min_jobs,
              "Give no verdict on fewer jobs (default: 2000)");
    add_duration(command, "--min-time", options->min_time, "The same, against time (default: 10m)");
    add_parsed(command, "--limit", options->limit,
               "Say when a leak will reach this (default: the node's memory)", parse_size,
               "give a size such as 512M or 2G")
        ->type_name("SIZE");
    add_text(command, "--plot", options->plot, "Draw the curve, as SVG")->type_name("FILE");
    add_dir(command, options->dir);
    add_format(command, options->format);
    return [options, &command] {
        return leak::check_combination(command, *options).and_then([&] {
            return leak::run_leak(*options);
        });
    };
}
