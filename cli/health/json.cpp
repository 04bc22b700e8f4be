#include "cli/health/json.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/health/cgroups/report.hpp"
#include "cli/health/leak/report.hpp"
#include "common/base/text.hpp"

namespace highwater::health {
namespace {

using Json = nlohmann::ordered_json;
using Text = std::string_view;

// A process's name need not be UTF-8.
std::string dumped(const Json& json) {
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

template <class T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

Json or_null(Text text) { return text.empty() ? Json() : Json(text); }

Json whole(const leak::Figure& figure) {
    return figure ? Json(std::llround(std::min(*figure, 9e18))) : Json();
}

Json word_for(leak::Verdict verdict) {
    constexpr std::array<Text, 4> words{"too_early", "steady", "warming_up", "leaking"};
    return words.at(static_cast<std::size_t>(verdict));
}

Json word_for(leak::Cause cause) {
    constexpr std::array<Text, 8> words{"",       "memory",      "allocations", "fragmentation",
                                        "arenas", "descriptors", "threads",     "mappings"};
    return or_null(words.at(static_cast<std::size_t>(cause)));
}

Json json_of(const std::optional<leak::Rate>& rate, const leak::Series& series, leak::Axis axis) {
    if (!rate) return {};
    const std::string unit(series.unit == leak::Unit::bytes ? "bytes" : series.name);
    return {{"estimate", rate->estimate},
            {"low", rate->low},
            {"high", rate->high},
            {"unit", unit + (axis == leak::Axis::jobs ? "_per_job" : "_per_second")}};
}

Json json_of(const leak::Diagnosis& found, Text subject) {
    const bool jobs = found.axis == leak::Axis::jobs;
    Json series = Json::object();
    for (const leak::Series& each : found.series) {
        series[std::string(each.name)] = {{"first", whole(each.points.front().y)},
                                          {"last", whole(each.points.back().y)},
                                          {"verdict", word_for(each.trend.verdict)},
                                          {"rate", json_of(each.trend.rate, each, found.axis)}};
    }
    const leak::Trend& trend = found.evidence().trend;
    Json needs;
    if (found.verdict == leak::Verdict::too_early) {
        needs = {{"samples", trend.more_points},
                 {jobs ? "jobs" : "seconds", whole(std::ceil(trend.more_span))}};
    }
    Json limit;
    if (const auto& forecast = found.forecast) {
        limit = {{"bytes", forecast->limit.count},
                 {"in_jobs", whole(forecast->jobs)},
                 {"in_seconds", whole(forecast->seconds)}};
    }
    return {{"subject", subject},
            {"verdict", word_for(found.verdict)},
            {"summary", headline(found)},
            {"cause", word_for(found.cause)},
            {"cure", or_null(cure_for(found))},
            {"against", jobs ? "jobs" : "time"},
            {"span", found.span},
            {"samples", found.samples},
            {"restarts", found.restarts},
            {"rate", json_of(trend.rate, found.evidence(), found.axis)},
            {"limit", limit},
            {"needs", needs},
            {"series", series},
            {"notes", found.notes}};
}

Json json_of(const cgroups::Leftover& leftover) {
    const cgroups::JobCgroups& job = leftover.cgroups;
    const cgroups::Contents& contents = leftover.contents;
    Json folders = Json::array();
    for (const cgroups::Place& place : job.places) folders.push_back(place.folder);
    Json processes = Json::array();
    for (const Process& each : leftover.survivors) {
        processes.push_back({{"pid", each.pid}, {"name", each.name}});
    }
    return {{"job_id", or_null(parse_number(job.job))},
            {"sluid", job.has_sluid() ? Json(job.job) : Json()},
            {"node", or_null(job.node)},
            {"state", standing_text(leftover.standing)},
            {"kept_because", or_null(leftover.kept_because)},
            {"controllers", leftover.controllers},
            {"age_seconds", contents.age / 1s},
            {"processes", contents.unreadable ? Json() : processes},
            {"pinned_bytes", contents.pinned ? Json(contents.pinned->count) : Json()},
            {"folders", folders}};
}

}  // namespace

std::string to_json(const cgroups::Audit& found) {
    Json leftovers = Json::array();
    for (const cgroups::Leftover& each : found.leftovers) leftovers.push_back(json_of(each));
    return dumped({{"stale", found.count(cgroups::Standing::stale)},
                   {"removed", found.count(cgroups::Standing::removed)},
                   {"uncertain", found.count(cgroups::Standing::uncertain)},
                   {"live_jobs", found.live_jobs},
                   {"dying_cgroups", or_null(found.dying)},
                   {"leftovers", leftovers}});
}

std::string to_json(const leak::Diagnosis& found, Text subject) {
    return dumped(json_of(found, subject));
}

std::string to_json(const leak::Comparison& found, Text subject, Text baseline) {
    const bool known = found.blame != leak::Blame::too_early;
    Json json = json_of(found.with, subject);
    json["adds_leak"] = known ? Json(found.blame == leak::Blame::adds_a_leak) : Json();
    json["added_rate"] = json_of(found.added, found.with.evidence(), found.with.axis);
    json["baseline"] = json_of(found.without, baseline);
    return dumped(json);
}

std::string to_json(const doctor::Checks& checks) {
    Json list = Json::array();
    for (const doctor::Check& check : checks) {
        list.push_back({{"name", check.name},
                        {"result", level_text(check.level)},
                        {"finding", check.finding},
                        {"fix", or_null(check.fix)}});
    }
    return dumped(
        {{"failures", std::ranges::count(checks, doctor::Level::failed, &doctor::Check::level)},
         {"checks", list}});
}

}  // namespace highwater::health
