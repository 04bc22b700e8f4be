#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/advise/series.hpp"
#include "cli/options.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/text.hpp"
#include "common/slurm/job_id.hpp"
#include "common/slurm/site.hpp"

namespace highwater::cli {
namespace {

struct AdviseOptions {
    std::vector<std::string> jobs;
    std::optional<std::string> name;
    std::optional<std::string> user;
    std::optional<std::string> since;
    std::string format = "text";
    Milliseconds timeout = 2min;
};

// sacct takes them as one argument, which Linux limits to 128 KiB.
constexpr std::size_t most_ids = 5000;

Result<std::set<std::string>> ids_of(const AdviseOptions& options) {
    std::set<std::string> ids;
    for (const std::string& list : options.jobs) {
        for (const auto text : split(list, ',')) {
            const auto id = JobId::parse(text);
            if (!id || !id->step.empty()) {
                return fail(fmt::format(
                    "'{}' is not a whole job's id; give ids such as 123, 123_4 or 123+1", text));
            }
            ids.insert(id->job_text());
        }
    }
    if (ids.size() <= most_ids) return ids;
    return fail(fmt::format("that is over {} ids; give the array's id, or use --name and --since",
                            most_ids));
}

// slurmdbd compares names in any case, and stores a quote as a backtick.
std::string as_stored(std::string_view name) {
    std::string stored = lower_case(name);
    std::ranges::replace_if(
        stored, [](char letter) { return letter == '"' || letter == '\''; }, '`');
    return stored;
}

// sacct reads commas, brackets and quotes in --name as syntax, so such a name is matched here.
bool sacct_can_match(const std::string& name) {
    return as_stored(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-.+") ==
           std::string::npos;
}

std::string start_time(const std::string& since) {
    const auto age = parse_number(since) ? std::nullopt : parse_duration(since);
    return age ? fmt::format("now-{}seconds", *age / 1s) : since;
}

Result<std::vector<std::string>> selection_of(const AdviseOptions& options,
                                              const std::set<std::string>& ids) {
    for (const auto& [option, value] : {std::pair{"--name", options.name},
                                        {"--user", options.user},
                                        {"--since", options.since}}) {
        if (value == "") return fail(fmt::format("{} is empty; give it a value", option));
    }
    const auto& name = options.name;
    const auto& user = options.user;
    auto since = options.since;
    if (ids.empty() && !name && !user && !since) {
        return fail("no runs were chosen; give job ids, --name, --user or --since");
    }
    if (ids.empty() && !since) since = "30d";

    std::vector<std::string> selection;
    if (!ids.empty())
        selection.push_back(fmt::format("--jobs={}", joined({ids.begin(), ids.end()}, ",")));
    if (name && sacct_can_match(*name)) selection.push_back("--name=" + *name);
    if (user) selection.push_back("--user=" + *user);
    if (since) selection.push_back("--starttime=" + start_time(*since));
    return selection;
}

Result<Series> gather(const AdviseOptions& options) {
    auto unseen = ids_of(options);
    if (!unseen) return fail(unseen.error());
    const auto selection = selection_of(options, *unseen);
    if (!selection) return fail(selection.error());

    const auto& name = options.name;
    const Assessor assess = Assessor::of(read_site());
    Series series;
    const auto asked = for_each_accounted_job(*selection, options.timeout, [&](AccountedJob&& job) {
        const JobId id = JobId::of(job.facts);
        for (const auto& text :
             {id.job_text(), std::to_string(id.number), std::to_string(job.facts.id)}) {
            unseen->erase(text);
        }
        if (!name || as_stored(*job.facts.name) == as_stored(*name)) series.add(job, assess(job));
    });
    if (!asked) return fail(asked.error());

    const bool filtered = name || options.user || options.since;
    if (!unseen->empty() && !filtered) return fail(no_such_job(*unseen->begin()));
    if (series.runs > 0) return series;
    return fail(series.unfinished > 0
                    ? "none of these jobs has ended; ask again later, or use 'highwater show'"
                    : "no run matches; check --name and --user, or look further back with --since");
}

Result<Status> run_advise(const AdviseOptions& options) {
    const auto series = gather(options);
    if (!series) return fail(series.error());
    if (options.format == "json") {
        print(series_json(*series));
    } else {
        print_report(series_lines(*series));
    }
    return Status::fine;
}

}  // namespace

Action declare_advise(CLI::App& command) {
    command.description("One --mem for an array or a series of runs");
    command.footer(
        "Examples:\n"
        "  highwater advise 123              # every task of the array\n"
        "  highwater advise 123 130 131_4\n"
        "  highwater advise --name=align --since=2025-01-31");
    const auto options = std::make_shared<AdviseOptions>();
    command.add_option("JOB", options->jobs, "Jobs or whole arrays")->type_name("");
    add_text(command, "--name", options->name, "Only jobs of this name")->type_name("NAME");
    add_text(command, "-u,--user", options->user,
             "Only this user's jobs (default yours; for root, everyone's)")
        ->type_name("USER");
    add_text(command, "-S,--since", options->since,
             "An age such as 7d, or a date (default 30d without JOB)")
        ->type_name("WHEN");
    add_choice(command, "--format", options->format, "text (the default) or json", {"text", "json"})
        ->type_name("FORMAT");
    add_timeout(command, options->timeout);
    return [options] { return run_advise(*options); };
}

}  // namespace highwater::cli
