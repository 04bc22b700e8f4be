#include <fmt/core.h>

#include <algorithm>

#include "cli/backtest/job_lines.hpp"
#include "cli/backtest/replay.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/shell/json.hpp"
#include "cli/shell/table.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/encoding.hpp"
#include "common/base/file.hpp"
#include "common/render/format.hpp"
#include "common/slurm/ended_runs.hpp"
#include "common/slurm/past_runs.hpp"

namespace highwater::cli {
namespace {

struct BacktestOptions {
    WallTime since = end_of_this_second() - 30 * 24h;
    std::optional<std::string> user;
    std::optional<std::string> clusters;
    Milliseconds timeout = 2min;
    std::optional<std::string> file;
    bool each = false;
    std::string format = "text";
};

Result<std::vector<ReplayedJob>> accounted_jobs(const BacktestOptions& options) {
    EndedQuery query{.period = {options.since, end_of_this_second()},
                     .clusters = options.clusters,
                     .time_limit = options.timeout};
    if (options.user) query.filters.push_back("--user=" + *options.user);

    const RunSources sources(this_site());
    const Policy policy = policy_of(this_site());
    std::vector<ReplayedJob> jobs;
    const auto take = [&](SacctJob&& job) {
        auto run = past_run(job, sources, policy);
        if (!run) return;
        const bool batch = std::ranges::count(job.steps, "batch", &SacctStep::id) > 0;
        jobs.push_back({std::move(*run), job.user, job.facts.name.value_or(""),
                        job.submitted.value_or(*job.started), *job.started, *job.ended,
                        job.memory_per_node(), batch});
    };
    return for_each_ended_run(query, take).map([&] { return std::move(jobs); });
}

// In the order of Kept: each reason's key in JSON, and its words.
constexpr std::array<std::pair<const char*, const char*>, 5> reasons_to_keep{{
    {"not_batch", "did not come from sbatch"},
    {"unnamed", "had a name that says nothing of the work; give --job-name"},
    {"unmeasured", "had only a stock plugin's figures, which can miss the peak"},
    {"too_few_runs", "came before enough runs of that name and shape had completed"},
    {"too_little_to_save", "would have saved less than a fifth of the request"},
}};

std::optional<double> share_needed(const Outcome& outcome, double gib_hours) {
    return gib_hours > 0 ? std::optional(outcome.needed_gib_hours / gib_hours) : std::nullopt;
}

std::vector<std::string> outcome_lines(const Outcome& outcome) {
    const auto amount = [](double gib_hours) {
        return fmt::format("{:.{}f} GiB-hours", gib_hours, gib_hours < 100 ? 2 : 0);
    };
    const auto use = [&](double gib_hours) {
        const auto share = share_needed(outcome, gib_hours);
        return amount(gib_hours) + (share ? fmt::format(", {:.1f}% needed", 100 * *share) : "");
    };
    const double saved = outcome.requested_gib_hours - outcome.granted_gib_hours;
    std::vector<std::string> lines{
        fmt::format("--mem-auto would have lowered {} of {}", outcome.lowered,
                    counted(outcome.jobs, "completed job")),
        labelled("requested", use(outcome.requested_gib_hours)),
        labelled("granted", use(outcome.granted_gib_hours)),
        labelled(saved < 0 ? "lost" : "saved", amount(std::abs(saved))),
        labelled("killed", fmt::format("{} ({:.2f}%), which would have run again as requested",
                                       counted(outcome.killed, "job"),
                                       100.0 * static_cast<double>(outcome.killed) /
                                           static_cast<double>(outcome.jobs)))};
    std::string_view label = "not lowered";
    for (std::size_t reason = 0; reason < outcome.kept.size(); ++reason) {
        if (outcome.kept.at(reason) == 0) continue;
        lines.push_back(labelled(
            std::exchange(label, ""),
            counted(outcome.kept.at(reason), "job") + " " + reasons_to_keep.at(reason).second));
    }
    return lines;
}

json::Value outcome_json(const Outcome& outcome) {
    json::Value kept;
    for (std::size_t reason = 0; reason < outcome.kept.size(); ++reason) {
        kept[reasons_to_keep.at(reason).first] = outcome.kept.at(reason);
    }
    return {
        {"jobs", outcome.jobs},
        {"kept_jobs", kept},
        {"lowered_jobs", outcome.lowered},
        {"killed_jobs", outcome.killed},
        {"needed_gib_hours", outcome.needed_gib_hours},
        {"requested_gib_hours", outcome.requested_gib_hours},
        {"granted_gib_hours", outcome.granted_gib_hours},
        {"requested_efficiency", json::or_null(share_needed(outcome, outcome.requested_gib_hours))},
        {"granted_efficiency", json::or_null(share_needed(outcome, outcome.granted_gib_hours))}};
}

// Jobs from accounting have no lines.
Result<Status> print_backtest(const JobLines& input, const BacktestOptions& options) {
    const auto grants = replay(input.jobs);
    if (options.each) {
        for (std::size_t at = 0; at < grants.size(); ++at) {
            const std::string line =
                options.file ? std::string(input.lines[at]) : job_line(input.jobs[at]);
            print(with_grant(line, grants[at].size) + "\n");
        }
        return Status::fine;
    }
    const Outcome outcome = outcome_of(input.jobs, grants);
    if (outcome.jobs == 0) {
        return fail(std::string("no job completed with a known need and request; ") +
                    (options.file ? "check the file" : "check --user, or raise --since"));
    }
    if (options.format == "json") {
        print(json::text(outcome_json(outcome)));
    } else {
        print_lines(outcome_lines(outcome));
    }
    return Status::fine;
}

Result<Status> run_backtest(const BacktestOptions& options) try {
    if (!options.file) {
        auto jobs = accounted_jobs(options);
        if (!jobs) return fail(jobs.error());
        return print_backtest({std::move(*jobs), {}}, options);
    }
    auto text = read_file(options.file == "-" ? "/dev/stdin" : *options.file, gib(1));
    if (!text)
        return fail(text.error().message + "; give --from a file of JSON Lines, up to 1 GiB");
    text = decoded_text(*text);
    const auto input = text.and_then(parse_job_lines);
    if (!input) return fail(*options.file + ", " + input.error().message);
    return print_backtest(*input, options);
} catch (const std::bad_alloc&) {
    return fail("there is too little memory here for so many jobs; give fewer, or run it as a job");
}

}  // namespace

Action declare_backtest(CLI::App& command) {
    command.description("What --mem-auto would have saved and killed");
    command.footer(
        "Examples:\n"
        "  highwater backtest                # your jobs of the last 30 days; for root, "
        "everyone's\n"
        "  highwater backtest --since=90d --user=$USER\n"
        "  highwater backtest --from=jobs.jsonl --each");
    const auto options = std::make_shared<BacktestOptions>();
    add_text(command, "--from", options->file,
             "JSON Lines with name, submit, start, end, request_bytes and need_bytes")
        ->type_name("FILE");
    command.add_flag("--each", options->each, "Print each job as JSON, with granted_bytes");
    add_text(command, "-u,--user", options->user,
             "Only this user's jobs (default yours; for root, everyone's)")
        ->type_name("USER");
    add_time(command, "-S,--since", options->since, "An age such as 7d, or a date (default 30d)");
    add_text(command, "-M,--clusters", options->clusters, "Ask about this cluster")
        ->type_name("NAME");
    add_format(command, options->format);
    add_timeout(command, options->timeout);
    return [options, &command] {
        return exclude(command, "--from", {"--user", "--since", "--clusters"}).and_then([&] {
            return run_backtest(*options);
        });
    };
}

}  // namespace highwater::cli
