#include "cli/shell/json.hpp"

#include <algorithm>

#include "cli/leak/report.hpp"

namespace highwater::leak {
namespace {

using Text = std::string_view;
using Json = cli::json::Value;
using cli::json::or_null;

Json whole(const Figure& figure) {
    return figure ? Json(std::llround(std::clamp(*figure, -9e18, 9e18))) : Json();
}

Json word_for(Verdict verdict) {
    constexpr std::array<Text, 4> words{"too_early", "steady", "warming_up", "leaking"};
    return words.at(static_cast<std::size_t>(verdict));
}

Json word_for(Cause cause) {
    constexpr std::array<Text, 8> words{"",       "memory",      "allocations", "fragmentation",
                                        "arenas", "descriptors", "threads",     "mappings"};
    return or_null(words.at(static_cast<std::size_t>(cause)));
}

Json json_of(const std::optional<Rate>& rate, const Series& series, Axis axis) {
    if (!rate) return {};
    const std::string unit(series.unit == Unit::bytes ? "bytes" : series.name);
    return {{"estimate", rate->estimate},
            {"low", rate->low},
            {"high", rate->high},
            {"unit", unit + (axis == Axis::jobs ? "_per_job" : "_per_second")}};
}

Json json_of(const Diagnosis& found) {
    const bool jobs = found.axis == Axis::jobs;
    Json series = Json::object();
    for (const Series& each : found.series) {
        series[std::string(each.name)] = {{"first", whole(each.points.front().y)},
                                          {"last", whole(each.points.back().y)},
                                          {"verdict", word_for(each.trend.verdict)},
                                          {"rate", json_of(each.trend.rate, each, found.axis)}};
    }
    const Trend& trend = found.deciding().trend;
    Json needs;
    if (found.verdict == Verdict::too_early) {
        needs = {{"samples", trend.more_points},
                 {jobs ? "jobs" : "seconds", whole(std::ceil(trend.more_span))}};
    }
    Json limit;
    if (const auto& forecast = found.forecast) {
        limit = {{"bytes", forecast->limit.count},
                 {"in_jobs", whole(forecast->jobs)},
                 {"in_seconds", whole(forecast->seconds)}};
    }
    return {{"subject", found.subject},
            {"verdict", word_for(found.verdict)},
            {"summary", headline(found)},
            {"warning", or_null(warning_for(found))},
            {"cause", word_for(found.cause)},
            {"cure", or_null(cure_for(found))},
            {"against", jobs ? "jobs" : "time"},
            {"span", found.span},
            {"samples", found.samples},
            {"restarts", found.restarts},
            {"rate", json_of(trend.rate, found.deciding(), found.axis)},
            {"growth_bytes", whole(found.growth)},
            {"growth_rate", found.span > 0 ? Json(found.growth / found.span) : Json()},
            {"limit", limit},
            {"needs", needs},
            {"series", series},
            {"notes", found.notes}};
}

}  // namespace

std::string report_json(const Diagnosis& found) { return cli::json::text(json_of(found)); }

std::string report_json(const Comparison& found) {
    const bool known = found.plugin != PluginVerdict::too_early;
    Json json = json_of(found.with);
    json["adds_leak"] = known ? Json(found.plugin == PluginVerdict::adds_a_leak) : Json();
    json["added_rate"] = json_of(found.added, found.with.deciding(), found.with.axis);
    json["baseline"] = json_of(found.without);
    return cli::json::text(json);
}

}  // namespace highwater::leak
