#include "cli/advise/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/jobs/running.hpp"
#include "cli/shell/json.hpp"
#include "cli/shell/table.hpp"
#include "common/advice/suggestion.hpp"
#include "common/render/advice_text.hpp"
#include "common/render/format.hpp"

namespace highwater::cli {
namespace {

std::string range_text(const Spread& spread, std::string (*text)(Bytes)) {
    if (spread.count() == 0) return "-";
    const std::string least = text(*spread.least());
    const std::string most = text(*spread.quantile(1));
    return least == most ? least : least + " to " + most;
}

std::string gib_hours_text(double amount) {
    if (amount > 0 && amount < 0.001) return "under 0.001";
    return amount < 10 ? fmt::format("{:.2g}", amount) : fmt::format("{:.0f}", amount);
}

std::string saving_text(const Series& series, double freed) {
    const std::string requested = gib_hours_text(series.requested_gib_hours());
    if (freed < 0) {
        return fmt::format("nothing: it adds {} GiB-hours to the {} requested",
                           gib_hours_text(-freed), requested);
    }
    return fmt::format("{} of the {} GiB-hours requested ({:.0f}%)", gib_hours_text(freed),
                       requested, 100 * freed / series.requested_gib_hours());
}

std::string series_advice_text(const Series& series, const SeriesAdvice& highest) {
    const SeriesCounts& counts = series.counts();
    std::string text = advice_text(highest.advice);
    if (highest.advice.reason != Reason::measured && highest.advice.reason != Reason::upper_bound) {
        return counts.runs > 1 ? fmt::format("{} (run {})", text, highest.set_by) : text;
    }
    const bool all_measured = counts.with_figures == counts.runs && counts.by_stock_plugin == 0;
    std::string_view covered = all_measured ? "every run" : "every measured run";
    if (counts.cut_short + counts.killed > series.idle_timeouts())
        covered = "the runs that completed";
    return fmt::format("{} covers {}; the largest was {}", option_text(highest.advice.option),
                       covered, highest.set_by);
}

std::string retry_offer_text(const RetryOffer& offer) {
    return fmt::format("{} --mem-retry, which runs {} of them again and frees {} GiB-hours more",
                       option_text(offer.option), offer.retried_runs,
                       gib_hours_text(offer.freed_gib_hours));
}

std::string kills_text(const Series& series) {
    const SeriesCounts& counts = series.counts();
    std::string text =
        fmt::format("{} ran out of memory: {} {}", counts.killed,
                    counts.killed == 1 ? "job" : "jobs", joined(series.killed_ids(), ", "));
    if (const auto unnamed = counts.killed - series.killed_ids().size(); unnamed > 0) {
        text += fmt::format(" and {} more", unnamed);
    }
    if (counts.replaced_kills > 0) {
        text += fmt::format("; a later success stands in for {}", counts.replaced_kills);
    }
    return text;
}

void add_caveats(Lines& lines, const SeriesCounts& counts) {
    const auto add = [&](std::string_view label, std::uint64_t runs, std::string_view text) {
        if (runs > 0) lines.push_back(labelled(label, counted(runs, "run").append(text)));
    };
    add("unknown", counts.runs - counts.with_figures, " without figures");
    add("bound", counts.upper_bounds, " without fs/mem_node: an upper bound stands for the need");
    add("note", counts.by_pss, fmt::format(": {}", caveat_of(Measurer::pss)));
    add("note", counts.by_stock_plugin, fmt::format(": {}", caveat_of(Measurer::stock_plugin)));
    add("history", counts.from_history, " with figures from the history, which its owner can edit");
    add("note", counts.may_be_cache, ": MaxRSS may be page cache, which the job did not need");
    add("note", counts.partly_measured, ": only some of the nodes were measured");
}

// The headline leaves some kinds of run out, and must not hide that one of them went higher.
void add_larger_figures(Lines& lines, const Series& series) {
    const auto add = [&](const Spread& others, std::string_view text) {
        const auto largest = others.quantile(1);
        if (largest <= series.needs().quantile(1)) return;
        lines.push_back(labelled("larger", size_cell(largest).append(text)));
    };
    add(series.needs_of_cut_short(), " was reached by a run that was cut short");
    add(series.stock_figures(), " is what a stock Slurm plugin showed for another run");
}

using Group = std::pair<const ChosenRuns::GroupKey, Series>;

std::vector<const Group*> costliest_first(const ChosenRuns& runs) {
    std::vector<const Group*> groups;
    groups.reserve(runs.groups.size());
    for (const Group& group : runs.groups) groups.push_back(&group);
    std::ranges::stable_sort(groups, std::greater{}, [](const Group* group) {
        return group->second.requested_gib_hours();
    });
    return groups;
}

Lines group_table(const ChosenRuns& runs, Charset charset) {
    std::set<std::optional<uid_t>> owners;
    for (const Group& group : runs.groups) owners.insert(group.first.second);

    std::vector<Cells> rows{
        {"NAME", "RUNS", "KILLED", "UNFINISHED", "NEEDED", "ASKED", "NEXT TIME"}};
    for (const Group* group : costliest_first(runs)) {
        const auto& [name, owner] = group->first;
        const Series& series = group->second;
        const SeriesCounts& counts = series.counts();
        const auto highest = series.advice();
        rows.push_back({clipped(printable(name, charset), 40) +
                            (owners.size() > 1 ? " (" + user_name(*owner) + ")" : ""),
                        std::to_string(counts.runs), std::to_string(counts.killed),
                        std::to_string(counts.cut_short), range_text(series.needs(), size_text),
                        range_text(series.requests(), mem_option_text),
                        highest ? advice_text(highest->advice) : "-"});
    }
    Lines lines = aligned(rows, "<>>>>><");
    if (runs.ungrouped_runs > 0) {
        lines.push_back(labelled("left out", counted(runs.ungrouped_runs, "run") +
                                                 " of further names; choose them with --name"));
    }
    return lines;
}

Lines run_table(const std::vector<ListedRun>& list, Charset charset) {
    std::vector<Cells> rows{{"JOB", "NAME", "STATE", "NEEDED", "ASKED", "NEXT TIME"}};
    for (const ListedRun& run : list) {
        rows.push_back({run.id, clipped(printable(run.name, charset), 40), run.state,
                        size_cell(run.need), run.request ? option_text(*run.request) : "-",
                        run.advice ? brief_advice_text(*run.advice) : "-"});
    }
    return aligned(rows, "<<<><<");
}

void add_suggestion(json::Value& object, const std::optional<Advice>& advice) {
    const Suggestion suggestion = suggestion_of(advice);
    object["suggested_option"] = json::or_null(suggestion.option);
    object["suggested_mem_mib"] = json::or_null(suggestion.mem_mib);
    object["suggestion_is_minimum"] = suggestion.is_minimum.value_or(false);
    object["suggestion_is_request"] = advice && advice->is_request;
    object["suggested_step"] = json::or_null(suggestion.step);
    object["suggested_step_option"] = json::or_null(suggestion.step_option);
}

void add_series(json::Value& object, const Series& series, bool with_advice) {
    const SeriesCounts& counts = series.counts();
    object["runs"] = counts.runs;
    object["unfinished_jobs"] = counts.yet_to_end;
    object["measured_runs"] = counts.with_figures;
    object["highwater_runs"] = counts.with_figures - counts.by_pss - counts.by_stock_plugin;
    object["history_runs"] = counts.from_history;
    object["upper_bound_runs"] = counts.upper_bounds;
    object["cut_short_runs"] = counts.cut_short;
    object["need_min_bytes"] = json::or_null(series.needs().least());
    object["need_median_bytes"] = json::or_null(series.needs().quantile(0.5));
    object["need_p90_bytes"] = json::or_null(series.needs().quantile(0.9));
    object["need_p99_bytes"] = json::or_null(series.needs().quantile(0.99));
    object["need_max_bytes"] = json::or_null(series.needs().quantile(1));
    object["oom_runs"] = counts.killed;
    object["oom_jobs"] = series.killed_ids();

    const auto highest = with_advice ? series.advice() : std::nullopt;
    add_suggestion(object, highest ? std::optional(highest->advice) : std::nullopt);
    const auto offer = with_advice ? series.retry_offer() : std::nullopt;
    object["retry_option"] = offer ? json::Value(option_text(offer->option)) : json::Value();
    object["retry_freed_gib_hours"] = offer ? json::Value(offer->freed_gib_hours) : json::Value();
    object["requested_gib_hours"] =
        series.requests().count() > 0 ? json::Value(series.requested_gib_hours()) : json::Value();
    object["freed_gib_hours"] = json::or_null(highest ? series.freed_gib_hours() : std::nullopt);
}

json::Value run_json(const ListedRun& run) {
    json::Value object;
    object["job"] = run.id;
    object["name"] = run.name;
    object["state"] = run.state;
    object["started"] =
        run.started ? json::Value(run.started->time_since_epoch() / 1s) : json::Value();
    object["requested_option"] =
        run.request ? json::Value(option_text(*run.request)) : json::Value();
    object["need_bytes"] = json::or_null(run.need);
    add_suggestion(object, run.advice);
    return object;
}

}  // namespace

Lines series_lines(const Series& series, bool site_retries) {
    const SeriesCounts& counts = series.counts();
    const Spread& needs = series.needs();
    std::string headline = counted(counts.runs, "run");
    if (needs.count() > 0 && needs.count() < counts.runs) {
        headline = fmt::format("{} of {}", needs.count(), headline);
    }
    headline += needs.count() > 0
                    ? (counts.by_stock_plugin < counts.with_figures ? " needed " : " showed ") +
                          range_text(needs, size_text) + " a node"
                    : " left no figures";
    if (series.requests().count() > 0) {
        headline += ", and asked for " + range_text(series.requests(), mem_option_text);
    }
    Lines lines{headline};
    const auto add = [&](std::string_view label, const std::string& text) {
        lines.push_back(labelled(label, text));
    };
    if (needs.count() > 1) {
        add("spread", fmt::format("half needed up to {}, 90% up to {}, 99% up to {}",
                                  size_cell(needs.quantile(0.5)), size_cell(needs.quantile(0.9)),
                                  size_cell(needs.quantile(0.99))));
    }
    add_larger_figures(lines, series);
    if (counts.killed > 0) add("killed", kills_text(series));
    if (counts.yet_to_end > 0) add("left out", counted(counts.yet_to_end, "job") + " yet to end");
    const std::uint64_t idle = series.idle_timeouts();
    if (idle > 0)
        add("timed out", counted(idle, "run") + " sat flat until the time limit, and so count");
    if (counts.cut_short > idle) {
        add("cut short", counted(counts.cut_short - idle, "run") +
                             " did not finish: left out, except as a minimum");
    }
    add_caveats(lines, counts);
    if (const auto highest = series.advice())
        add("next time", series_advice_text(series, *highest));
    if (const auto freed = series.freed_gib_hours(); freed.value_or(0) != 0) {
        add("frees", saving_text(series, *freed));
    }
    if (const auto offer = series.retry_offer(); offer && site_retries)
        add("or", retry_offer_text(*offer));
    return lines;
}

Lines advice_lines(const ChosenRuns& runs, Charset charset) {
    Lines lines;
    const auto add_part = [&](const Lines& part) {
        if (!lines.empty()) lines.emplace_back();
        lines.insert(lines.end(), part.begin(), part.end());
    };
    if (runs.list) add_part(run_table(*runs.list, charset));
    if (runs.groups.size() > 1 || runs.by_owner) add_part(group_table(runs, charset));
    if (runs.have_one_figure()) {
        add_part(series_lines(runs.all, runs.site_retries));
    } else {
        add_caveats(lines, runs.all.counts());
    }
    if (runs.without_request && !runs.all.advice())
        lines.push_back(labelled("next time", no_request_text));
    return lines;
}

std::string advice_json(const ChosenRuns& runs) {
    json::Value answer;
    add_series(answer, runs.all, runs.have_one_figure());
    if (runs.by_name) {
        json::Value groups = json::Value::array();
        for (const Group* group : costliest_first(runs)) {
            json::Value& its = groups.emplace_back();
            its["name"] = group->first.first;
            its["uid"] = json::or_null(group->first.second);
            add_series(its, group->second, true);
        }
        answer["groups"] = std::move(groups);
        answer["ungrouped_runs"] = runs.ungrouped_runs;
    }
    if (runs.list) {
        json::Value& list = answer["run_list"] = json::Value::array();
        for (const ListedRun& run : *runs.list) list.push_back(run_json(run));
    }
    return json::line(answer) + "\n";
}

}  // namespace highwater::cli
