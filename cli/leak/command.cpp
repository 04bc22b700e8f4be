#include "cli/leak/report.hpp"
#include "cli/leak/sample_file.hpp"
#include "cli/leak/watch.hpp"
#include "cli/options.hpp"
#include "cli/shell/output_file.hpp"

namespace highwater::leak {
namespace {

using cli::Status;

struct LeakOptions : WatchOptions, Criteria {
    std::optional<std::string> from;
    std::optional<std::string> baseline;
    std::optional<std::string> plot;
    std::string format = "text";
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

std::optional<Axis> parse_axis(std::string_view text) {
    if (text != "jobs" && text != "time") return std::nullopt;
    return text == "jobs" ? Axis::jobs : Axis::time;
}

// `found` is a diagnosis or a comparison. Its first run gives the exit status.
Result<Status> report(const auto& found, const std::vector<const Diagnosis*>& runs,
                      const LeakOptions& options) {
    cli::print(options.format == "json" ? report_json(found)
                                        : report_text(found, cli::standard_output()));
    const auto drawn =
        options.plot ? cli::write_output(*options.plot, draw_runs(runs)) : Result<>();
    if (!drawn) return fail(drawn.error());
    return runs.front()->verdict == Verdict::leaking ? Status::finding : Status::fine;
}

Result<Status> run_leak(const LeakOptions& options) {
    const auto without = options.baseline ? load_samples(*options.baseline) : std::vector<Sample>{};
    if (!without) return fail(without.error());
    const auto named = [&](std::vector<Sample> samples) {
        return NamedSamples{*options.from, std::move(samples)};
    };
    const auto with =
        options.from ? load_samples(*options.from).map(named) : watch(options, options);
    if (!with) return fail(with.error());

    const Criteria& criteria = options;
    if (options.baseline) {
        auto found = compare(with->samples, *without, criteria);
        if (!found) return fail(found.error());
        found->with.subject = with->subject;
        found->without.subject = *options.baseline;
        return report(*found, {&found->with, &found->without}, options);
    }
    auto found = diagnose(with->samples, criteria);
    if (!found) return fail(found.error());
    found->subject = with->subject;
    return report(*found, {&*found}, options);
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
    command.add_option("PROCESS", options->process, "A name or a pid (default: slurmd)")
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
    add_parsed(command, "--against", options->axis,
               "jobs or time (default: jobs, if any are counted)", leak::parse_axis,
               "choose one of jobs, time")
        ->type_name("AXIS");
    add_count(command, "--min-jobs", options->least_jobs,
              "Give no verdict on fewer jobs (default: 2000)");
    add_duration(command, "--min-time", options->least_time,
                 "The same, against time (default: 10m)");
    add_parsed(command, "--limit", options->limit,
               "Say when a leak will reach this (default: the node's memory)", parse_size,
               "give a size such as 512M or 2G")
        ->type_name("SIZE");
    add_svg_file(command, "--plot", options->plot, "Draw the curve, as SVG");
    add_dir(command, options->dir);
    add_format(command, options->format);
    return [options, &command] {
        return leak::check_combination(command, *options).and_then([&] {
            return leak::run_leak(*options);
        });
    };
}
