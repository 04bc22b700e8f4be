#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/advise/apply.hpp"
#include "cli/advise/report.hpp"
#include "cli/advise/workflow.hpp"
#include "cli/jobs/records.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/slurm/accounting.hpp"
#include "common/slurm/ended_runs.hpp"
#include "common/slurm/job_names.hpp"
#include "common/slurm/past_runs.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater::cli {
namespace {

struct AdviseOptions {
    std::vector<std::string> jobs;
    std::vector<std::string> names;
    std::vector<std::string> comments;
    std::optional<std::string> user;
    std::optional<WallTime> since;
    std::optional<std::string> clusters;
    bool list = false;
    bool apply = false;
    std::string format = "text";
    Milliseconds timeout = 2min;

    [[nodiscard]] bool filters() const {
        return !names.empty() || !comments.empty() || user || since;
    }
    [[nodiscard]] std::optional<WorkflowManager> manager() const {
        if (format == "snakemake") return WorkflowManager::snakemake;
        return format == "nextflow" ? std::optional(WorkflowManager::nextflow) : std::nullopt;
    }
};

constexpr std::size_t most_ids = Sacct::most_ids;

// A word that could be an id is one, even if a file has that name.
bool names_file(const std::string& word) { return !JobId::parse(word) && exists(word); }

Result<std::set<std::string>> ids_of(const AdviseOptions& options) {
    std::set<std::string> ids;
    for (const std::string& list : options.jobs) {
        if (names_file(list)) continue;
        const auto texts = expand_ranges(list, most_ids);
        if (!texts || texts->empty()) {
            return fail(fmt::format(
                "'{}' is not a list of up to {} ids; give the array's id, or a range as in 8_[1-4]",
                list, most_ids));
        }
        for (const std::string& text : *texts) {
            const auto id = JobId::parse(text);
            if (!is_sluid(text) && (!id || !id->step.empty())) {
                return fail(
                    fmt::format("'{}' is neither a whole job's id nor a file; give ids such as "
                                "123, 123_4 or 123+1",
                                text));
            }
            ids.insert(id ? id->job_text() : text);
        }
    }
    if (ids.size() <= most_ids) return ids;
    return fail(fmt::format("that is over {} ids; give the array's id, or use --name and --since",
                            most_ids));
}

// sacct knows no patterns, and reads brackets and quotes as syntax. A comma may be part of a name.
bool sacct_can_match(const std::string& name) {
    return lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-.+") ==
           std::string::npos;
}

Result<> check_not_empty(const AdviseOptions& options) {
    const auto has_empty = [](const auto& texts) { return std::ranges::count(texts, "") > 0; };
    for (const auto& [option, empty] : {std::pair("--name", has_empty(options.names)),
                                        {"--comment", has_empty(options.comments)},
                                        {"--user", options.user == ""},
                                        {"--clusters", options.clusters == ""}}) {
        if (empty) return fail(fmt::format("{} is empty; give it a value", option));
    }
    return {};
}

Result<> read_by_ids(const AdviseOptions& options, const SacctParser::Handler& take) {
    auto ids = ids_of(options);
    if (!ids) return fail(ids.error());
    if (ids->empty()) return {};
    const auto unseen =
        for_each_run({std::move(*ids), options.user, options.clusters, options.timeout}, take);
    if (!unseen) return fail(unseen.error());
    if (unseen->empty() || options.filters()) return {};
    Error error = no_such_job(*unseen->begin());
    if (options.clusters) error.message += ", and the names given to --clusters";
    return fail(error);
}

// The jobs that are queued or running come last, so that they can be counted.
Result<> read_by_period(const AdviseOptions& options, const SacctParser::Handler& take) {
    const WallTime now = end_of_this_second();
    EndedQuery query{
        {options.since.value_or(now - 30 * 24h), now}, {}, options.clusters, options.timeout};
    if (options.user) query.filters.push_back("--user=" + *options.user);
    if (options.user || geteuid() != 0) query.start_with_whole_period();
    if (!options.names.empty() && std::ranges::all_of(options.names, sacct_can_match)) {
        query.filters.push_back("--name=" + joined(options.names, ","));
    }
    return for_each_ended_run(query, take).and_then([&] {
        query.filters.insert(query.filters.end(), {"--state=PD,R,S", "--allocations"});
        return Sacct(query.clusters, query.time_limit)
            .read_jobs(query.filters, [&](SacctJob&& job) {
                if (!job.ended) take(std::move(job));
            });
    });
}

Error nothing_to_advise_on(const AdviseOptions& options, const SeriesCounts& counts) {
    if (counts.yet_to_end > 0) {
        return {"none of these jobs has ended; ask again later, or use 'highwater show'"};
    }
    if (options.manager()) {
        return {
            fmt::format("no run is named as {} names its jobs; submit with the profile in "
                        "Highwater's examples, or look further back with --since",
                        options.format)};
    }
    if (!options.comments.empty()) {
        return {"no run matches; check --comment, which needs AccountingStoreFlags=job_comment"};
    }
    return {"no run matches; check --name and --user, or look further back with --since"};
}

bool is_chosen(const AdviseOptions& options, std::string_view name, std::string_view comment) {
    return (options.names.empty() || matches_any(options.names, name)) &&
           (options.comments.empty() || matches_any(options.comments, comment));
}

ChosenRuns no_runs_yet(const AdviseOptions& options) {
    const auto any_pattern = [](const std::vector<std::string>& texts) {
        return joined(texts, "").find_first_of("*?") != std::string::npos;
    };
    ChosenRuns runs;
    runs.policy = policy_of(this_site());
    runs.site_retries = this_site().spank_line && this_site().settings.retries > 0;
    runs.by_name = options.jobs.empty() || options.manager();
    runs.by_owner =
        runs.by_name && options.names.empty() && options.comments.empty() && !options.manager();
    runs.belong_together =
        !runs.by_owner && !any_pattern(options.names) && !any_pattern(options.comments);
    if (options.list) runs.list.emplace();
    return runs;
}

// The name under which a run is grouped. Nothing if the options leave it out.
std::optional<std::string> group_name(const AdviseOptions& options, const std::string& name,
                                      const std::string& comment) {
    if (!is_chosen(options, name, comment)) return std::nullopt;
    const auto manager = options.manager();
    if (!manager) return std::string(work_name(name, comment));
    std::string step = workflow_step(*manager, name, comment);
    return step.empty() ? std::nullopt : std::optional(std::move(step));
}

// Each node of a job on several has a file of its own, and together they make one run.
Result<> add_files(const AdviseOptions& options, ChosenRuns& runs) {
    std::map<std::pair<std::uint32_t, std::optional<std::uint32_t>>, std::vector<Record>> wide_jobs;
    const auto add = [&](const Run& run, const Record& first) {
        runs.policy = policy_of(this_site(), first.policy);
        const auto name = group_name(options, run.job.name.value_or(""), "");
        if (name) runs.add(run, *name);
    };
    std::set<std::string_view> seen;
    for (const std::string& word : options.jobs) {
        if (!names_file(word) || !seen.insert(word).second) continue;
        auto found = read_record_file(word);
        if (!found) return fail(found.error());
        const JobFacts job = found->record.job;
        if (found->accounted) {
            add(*found->accounted, found->record);
        } else if (job.node_count > 1U) {
            wide_jobs[{job.id, job.restart_count}].push_back(std::move(found->record));
        } else {
            Run run = run_of(found->record);
            if (job.id == 0) run.file = printable(word, standard_output().charset);
            add(run, found->record);
        }
    }
    for (const auto& [job, nodes] : wide_jobs) add(run_of(nodes), nodes.front());
    return {};
}

Result<ChosenRuns> gather(const AdviseOptions& options, FinishedTasks& finished) {
    if (const auto checked = check_not_empty(options); !checked) return fail(checked.error());
    ChosenRuns runs = no_runs_yet(options);
    if (const auto added = add_files(options, runs); !added) return fail(added.error());

    const RunSources sources(this_site());
    const auto take = [&](SacctJob&& job) {
        const auto name = group_name(options, *job.facts.name, comment_of(job));
        if (!name || (job.ended && job.ended < options.since)) return;
        const Run run = sources.best(job);
        runs.add(run, *name);
        if (options.apply) finished.add(run, runs.policy);
    };
    const auto read =
        options.jobs.empty() ? read_by_period(options, take) : read_by_ids(options, take);
    if (!read) return fail(read.error());
    if (runs.all.counts().runs == 0) return fail(nothing_to_advise_on(options, runs.all.counts()));
    return runs;
}

Result<Status> run_advise(const AdviseOptions& options) {
    const auto array = parse_number<std::uint32_t>(joined(options.jobs, ","));
    if (options.apply && (!array || options.filters() || options.clusters)) {
        return fail("--apply takes the id of one whole array on this cluster, and no filter");
    }
    FinishedTasks finished;
    const auto runs = gather(options, finished);
    if (!runs) return fail(runs.error());

    Result<Lines> applied;
    if (options.apply) applied = resize_pending_tasks(*array, finished, runs->all, this_site());
    if (!applied) return fail(applied.error());
    if (const auto manager = options.manager()) {
        print(workflow_settings(*manager, *runs));
    } else if (options.format == "json") {
        print(advice_json(*runs));
        for (const std::string& line : *applied) complain(trim(line));
    } else {
        Lines lines = advice_lines(*runs, standard_output().charset);
        lines.insert(lines.end(), applied->begin(), applied->end());
        print_report(lines);
    }
    return Status::fine;
}

}  // namespace

Action declare_advise(CLI::App& command) {
    command.description("What to ask for, from an array or a series of runs");
    command.footer(
        "Examples:\n"
        "  highwater advise                  # each name among your jobs of the last 30 days\n"
        "  highwater advise 123              # every task of the array\n"
        "  highwater advise 123 --apply      # and resize the tasks that are still pending\n"
        "  highwater advise 130 '131_[1-4]' --list\n"
        "  highwater advise --name='align*,sort' --since=2025-01-31");
    const auto options = std::make_shared<AdviseOptions>();
    command
        .add_option("JOB", options->jobs, "Jobs, arrays, ranges of tasks, SLUIDs or record files")
        ->type_name("");
    add_patterns(command, "--name", options->names, "Only jobs of these names; * and ? match any");
    add_patterns(command, "--comment", options->comments, "Only jobs with such a comment");
    add_text(command, "-u,--user", options->user,
             "Only this user's jobs (default yours; for root, everyone's)")
        ->type_name("USER");
    add_time(command, "-S,--since", options->since,
             "An age such as 7d, or a date (default 30d without JOB)");
    add_text(command, "-M,--clusters", options->clusters, "Ask about these clusters, or all")
        ->type_name("NAMES");
    command.add_flag("--list", options->list, "Also list each run");
    command.add_flag("--apply", options->apply,
                     "Resize the array's pending tasks from its finished ones");
    add_choice(command, "--format", options->format,
               "text (the default), json, snakemake or nextflow",
               {"text", "json", "snakemake", "nextflow"})
        ->type_name("FORMAT");
    add_timeout(command, options->timeout);
    return [options] { return run_advise(*options); };
}

}  // namespace highwater::cli
