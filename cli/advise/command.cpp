#include <fmt/core.h>

#include <algorithm>

#include "cli/advise/apply.hpp"
#include "cli/advise/report.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/text.hpp"
#include "common/slurm/accounting.hpp"
#include "common/slurm/job_names.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater::cli {
namespace {

struct AdviseOptions {
    std::vector<std::string> jobs;
    std::vector<std::string> names;
    std::vector<std::string> comments;
    std::optional<std::string> user;
    std::optional<std::string> since;
    std::optional<std::string> clusters;
    bool list = false;
    bool apply = false;
    std::string format = "text";
    Milliseconds timeout = 2min;

    [[nodiscard]] bool filters() const {
        return !names.empty() || !comments.empty() || user || since;
    }
};

// sacct takes them as one argument, which Linux limits to 128 KiB.
constexpr std::size_t most_ids = 5000;

Result<std::set<std::string>> ids_of(const AdviseOptions& options) {
    std::set<std::string> ids;
    for (const std::string& list : options.jobs) {
        const auto texts = expand_ranges(list, most_ids);
        if (!texts || texts->empty()) {
            return fail(fmt::format(
                "'{}' is not a list of up to {} ids; give the array's id, or a range as in 8_[1-4]",
                list, most_ids));
        }
        for (const std::string& text : *texts) {
            const auto id = JobId::parse(text);
            if (!is_sluid(text) && (!id || !id->step.empty())) {
                return fail(fmt::format(
                    "'{}' is not a whole job's id; give ids such as 123, 123_4 or 123+1", text));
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

std::string start_time(const std::string& since) {
    const auto age = parse_number(since) ? std::nullopt : parse_duration(since);
    return age ? fmt::format("now-{}seconds", *age / 1s) : since;
}

Result<RunQuery> query_of(const AdviseOptions& options) {
    const auto has_empty = [](const auto& texts) { return std::ranges::count(texts, "") > 0; };
    for (const auto& [option, empty] : {std::pair("--name", has_empty(options.names)),
                                        {"--comment", has_empty(options.comments)},
                                        {"--user", options.user == ""},
                                        {"--since", options.since == ""},
                                        {"--clusters", options.clusters == ""}}) {
        if (empty) return fail(fmt::format("{} is empty; give it a value", option));
    }
    auto ids = ids_of(options);
    if (!ids) return fail(ids.error());

    RunQuery query{.ids = std::move(*ids),
                   .user = options.user,
                   .clusters = options.clusters,
                   .time_limit = options.timeout};
    if (options.since || query.ids.empty()) query.since = start_time(options.since.value_or("30d"));
    if (!options.names.empty() && std::ranges::all_of(options.names, sacct_can_match)) {
        query.names = joined(options.names, ",");
    }
    return query;
}

Error nothing_to_advise_on(const AdviseOptions& options, const SeriesCounts& counts) {
    if (counts.yet_to_end > 0) {
        return {"none of these jobs has ended; ask again later, or use 'highwater show'"};
    }
    if (!options.comments.empty()) {
        return {"no run matches; check --comment, which needs AccountingStoreFlags=job_comment"};
    }
    return {"no run matches; check --name and --user, or look further back with --since"};
}

Result<ChosenRuns> gather(const AdviseOptions& options, FinishedTasks& finished) {
    const auto query = query_of(options);
    if (!query) return fail(query.error());

    ChosenRuns runs;
    runs.by_name = query->ids.empty();
    runs.pooled = !runs.by_name || !options.names.empty() || !options.comments.empty();
    if (options.list) runs.list.emplace();
    const auto unseen = for_each_run(*query, SiteHabits::of(this_site()), [&](JobRecord&& run) {
        const auto chosen = [](const std::vector<std::string>& patterns, std::string_view text) {
            return patterns.empty() || matches_any(patterns, text);
        };
        if (chosen(options.names, *run.facts().name) &&
            chosen(options.comments, run.account->comment)) {
            runs.add(run);
            if (options.apply) finished.add(run);
        }
    });
    if (!unseen) return fail(unseen.error());
    if (!unseen->empty() && !options.filters()) {
        Error error = no_such_job(*unseen->begin());
        if (options.clusters) error.message += ", and the names given to --clusters";
        return fail(error);
    }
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
    if (options.format == "json") {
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
    command.add_option("JOB", options->jobs, "Jobs, arrays, ranges of tasks or SLUIDs")
        ->type_name("");
    add_patterns(command, "--name", options->names, "Only jobs of these names; * and ? match any");
    add_patterns(command, "--comment", options->comments, "Only jobs with such a comment");
    add_text(command, "-u,--user", options->user,
             "Only this user's jobs (default yours; for root, everyone's)")
        ->type_name("USER");
    add_text(command, "-S,--since", options->since,
             "An age such as 7d, or a date (default 30d without JOB)")
        ->type_name("WHEN");
    add_text(command, "-M,--clusters", options->clusters, "Ask about these clusters, or all")
        ->type_name("NAMES");
    command.add_flag("--list", options->list, "Also list each run");
    command.add_flag("--apply", options->apply,
                     "Resize the array's pending tasks from its finished ones");
    add_format(command, options->format);
    add_timeout(command, options->timeout);
    return [options] { return run_advise(*options); };
}

}  // namespace highwater::cli
