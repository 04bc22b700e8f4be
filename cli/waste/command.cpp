#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/shell/calendar.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/shell/terminal.hpp"
#include "cli/waste/export.hpp"
#include "cli/waste/page.hpp"
#include "cli/waste/report.hpp"
#include "common/base/file.hpp"
#include "common/slurm/job_names.hpp"
#include "common/slurm/run_sources.hpp"
#include "common/slurm/whole_nodes.hpp"

namespace highwater::waste {
namespace {

struct WasteOptions {
    std::optional<WallTime> since;
    WallTime until = cli::end_of_this_second();

    std::optional<std::string> users;
    std::optional<std::string> accounts;
    std::optional<std::string> partitions;
    std::optional<std::string> clusters;
    std::vector<std::string> names;
    bool shared = false;

    std::string by = "user";
    std::string sort = "memory";
    std::string format = "text";
    std::optional<std::size_t> top;
    std::optional<std::string> output;
    Milliseconds timeout = 2min;
};

// One line on stderr that rewrites itself, if that is a terminal.
void show_progress(std::string_view text) {
    if (isatty(STDERR_FILENO) == 0 || environment("TERM") == "dumb") return;
    static_cast<void>(write_all(STDERR_FILENO, fmt::format("\r\033[K{}", text), "stderr"));
}

Result<EndedQuery> query_of(const WasteOptions& options) {
    const WallTime until = std::min(options.until, cli::end_of_this_second());
    const WallTime since = options.since.value_or(std::max(until - 30 * 24h, WallTime(1s)));
    if (since >= until) return fail("the period is empty; give --since a time before --until");

    EndedQuery query{
        .period = {since, until}, .clusters = options.clusters, .time_limit = options.timeout};
    query.filters.push_back(options.users ? "--user=" + *options.users : "--allusers");
    if (options.accounts) query.filters.push_back("--accounts=" + *options.accounts);
    if (options.partitions) query.filters.push_back("--partition=" + *options.partitions);
    query.progress = [](std::uint64_t read, std::uint64_t found) {
        show_progress(fmt::format("read {} of {} jobs", count_text(read), count_text(found)));
    };
    return query;
}

// slurmdbd applies PrivateData itself, since sacct runs as whoever runs this.
Result<Summary> summarise(const WasteOptions& options) {
    const auto query = query_of(options);
    if (!query) return fail(query.error());

    const auto sort = std::ranges::find(resource_names, options.sort) - resource_names.begin();
    Tally tally(options.by, query->period, policy_of(cli::this_site()),
                static_cast<Resource>(sort));
    const RunSources sources(cli::this_site());
    WholeNodes whole_nodes(options.clusters.has_value());
    const uid_t viewer = getuid();
    bool saw_own = false;
    bool saw_others = false;
    const auto read = for_each_ended_run(*query, [&](SacctJob&& job) {
        (job.facts.uid == viewer ? saw_own : saw_others) = true;
        if (!options.names.empty() && !matches_any(options.names, *job.facts.name)) return;
        const bool whole = whole_nodes.were_held_by(job);
        if (!whole || !options.shared) tally.add(sources.best(job), job.user, whole);
    });
    show_progress("");
    if (!read) return fail(read.error());
    if (!saw_own && !saw_others && options.clusters) {
        if (const auto known = check_clusters(*options.clusters); !known)
            return fail(known.error());
    }
    if (const auto& error = whole_nodes.error()) {
        cli::complain(
            fmt::format("some whole-node jobs may count as shared ({}); check that "
                        "sinfo works here",
                        error->message));
    }
    Summary summary = tally.summary();
    summary.may_be_hidden = viewer != 0 && !options.users && saw_own && !saw_others;
    return summary;
}

// A page is read by someone who has not seen the command.
std::string scope_of(const WasteOptions& options) {
    std::vector<std::string> parts;
    for (const auto& [label, value] : {std::pair("cluster ", options.clusters),
                                       {"user ", options.users},
                                       {"account ", options.accounts},
                                       {"partition ", options.partitions}}) {
        if (value) parts.push_back(label + *value);
    }
    if (!options.names.empty()) parts.push_back("named " + joined(options.names, ","));
    if (options.shared) parts.emplace_back("on shared nodes");
    return joined(parts, "; ");
}

std::string render(const Summary& summary, const WasteOptions& options) {
    const std::size_t for_programs = options.top.value_or(summary.groups.size());
    if (options.format == "json") return summary_json(summary, for_programs);
    if (options.format == "csv") return summary_csv(summary, for_programs);

    const std::size_t for_people = options.top.value_or(20);
    if (options.format == "html") return summary_page(summary, for_people, scope_of(options));
    return joined(summary_lines(summary, for_people, cli::standard_output().charset), "\n") + "\n";
}

Result<cli::Status> run_waste(const WasteOptions& options) {
    const auto summary = summarise(options);
    if (!summary) return fail(summary.error());
    if (options.format == "csv" && summary->ungrouped.jobs > 0) {
        cli::complain(left_out_text(*summary, summary->groups.size()) +
                      " and have no rows; choose them with --name or --user");
    }
    return cli::write_output(options.output, render(*summary, options)).map([] {
        return cli::Status::fine;
    });
}

void add_choice_of_jobs(CLI::App& command, WasteOptions& options) {
    cli::add_time(command, "-S,--since", options.since,
                  "An age such as 7d, or a date (default 30 days before)");
    cli::add_end_time(command, "-E,--until", options.until,
                      "Only jobs that ended before this (default now)");

    const auto add_list = [&](const char* names, auto& list, const char* type, const char* help) {
        const auto parse = [](const std::string& text) {
            return split(trim(text), ',').empty() ? std::nullopt : std::optional(text);
        };
        cli::add_parsed(command, names, list, help, parse, "give names, with commas between")
            ->type_name(type);
    };
    add_list("-u,--user", options.users, "USER",
             "Only these users' jobs (default all you may see)");
    add_list("-A,--account", options.accounts, "NAMES", "Only jobs of these accounts");
    add_list("-r,--partition", options.partitions, "NAMES", "Only jobs in these partitions");
    add_list("-M,--clusters", options.clusters, "NAMES", "Ask about these clusters, or all");
    cli::add_patterns(command, "--name", options.names,
                      "Only jobs of these names; * and ? match any");
    command.add_flag("--shared", options.shared, "Leave out jobs that had whole nodes");
}

}  // namespace
}  // namespace highwater::waste

highwater::cli::Action highwater::cli::declare_waste(CLI::App& command) {
    command.description(
        "Who requests memory, CPUs and GPUs and leaves them unused, across the site");
    command.footer(
        "Examples:\n"
        "  highwater waste                   # by user, over the last 30 days\n"
        "  highwater waste --by=name --user=$USER --since=7d\n"
        "  highwater waste --sort=gpu        # by idle GPU-hours\n"
        "  highwater waste --by=account -S 2025-01-01 -E 2025-04-01 --format=html -o waste.html");
    const auto options = std::make_shared<waste::WasteOptions>();
    add_choice(command, "--by", options->by, "user (the default), account, partition or name",
               {"user", "account", "partition", "name"})
        ->type_name("GROUP");
    add_choice(command, "--sort", options->sort, "Rank by memory (the default), cpu or gpu",
               {waste::resource_names.begin(), waste::resource_names.end()})
        ->type_name("RESOURCE");
    waste::add_choice_of_jobs(command, *options);
    add_choice(command, "--format", options->format, "text (the default), json, csv or html",
               {"text", "json", "csv", "html"})
        ->type_name("FORMAT");
    add_count(command, "--top", options->top,
              "List so many groups (default 20; json and csv, all)");
    add_text(command, "-o,--output", options->output, "Write to this file (default stdout)")
        ->type_name("FILE");
    add_timeout(command, options->timeout);
    return [options] { return waste::run_waste(*options); };
}
