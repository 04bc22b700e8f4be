// From samples to a verdict and its cause.
#pragma once

#include "cli/leak/sample.hpp"
#include "cli/leak/trend.hpp"
#include "common/base/units.hpp"

namespace highwater::leak {

enum class Axis { jobs, time };

struct Criteria {
    std::optional<Axis> axis;  // by default, jobs if any were counted
    std::uint64_t least_jobs = 2000;
    Milliseconds least_time = 10min;
    std::optional<Bytes> limit;  // by default, the one in the samples
};

struct Series {
    std::string_view name;
    Field field = nullptr;
    Unit unit = Unit::bytes;
    std::vector<Point> points;
    Trend trend;
};

// Why the process grows. `memory` is all that can be said from outside.
enum class Cause {
    none,
    memory,
    allocations,
    fragmentation,
    arenas,
    descriptors,
    threads,
    mappings
};

struct Forecast {
    Bytes limit;
    Figure jobs;  // from the last sample until the limit is reached
    Figure seconds;
};

struct Diagnosis {
    std::string subject;  // the process or the file, which the caller names
    Axis axis = Axis::time;
    std::size_t samples = 0;
    std::size_t restarts = 0;
    double span = 0;                 // in jobs or seconds
    double growth = 0;               // of the memory, from the first sample to the last
    std::vector<Series> series;      // of the latest run, its memory first
    std::size_t deciding_index = 0;  // the series that gives the verdict
    Verdict verdict = Verdict::too_early;
    Cause cause = Cause::none;
    bool has_limit = false;
    Figure size_at_verdict;  // while it is too early: where the growth so far leads by then
    std::optional<Forecast> forecast;  // for a leak, or if the limit comes before a verdict
    std::vector<std::string> notes;

    [[nodiscard]] const Series& memory() const { return series.front(); }
    [[nodiscard]] const Series& deciding() const { return series[deciding_index]; }
    [[nodiscard]] const Series* find(Field field) const;
};

// Judges the latest run of the process.
Result<Diagnosis> diagnose(const std::vector<Sample>& samples, const Criteria& criteria);

enum class PluginVerdict { too_early, adds_no_leak, adds_a_leak };

struct Comparison {
    Diagnosis with;
    Diagnosis without;
    PluginVerdict plugin = PluginVerdict::too_early;
    std::optional<Rate> added;  // in the unit of `with.deciding()`
};

// Does whatever differs between two runs, such as a plugin, add a leak?
Result<Comparison> compare(const std::vector<Sample>& with, const std::vector<Sample>& without,
                           Criteria criteria);

}  // namespace highwater::leak
