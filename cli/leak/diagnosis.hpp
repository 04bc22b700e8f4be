// From samples to a verdict, its cause and its cure.
#pragma once

#include <string>
#include <vector>

#include "cli/leak/sample.hpp"
#include "cli/leak/trend.hpp"
#include "common/base/units.hpp"

namespace highwater::leak {

enum class Axis { jobs, time };

struct Criteria {
    std::optional<Axis> axis;  // by default, jobs if any were counted
    double least_jobs = 2000;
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
    Axis axis = Axis::time;
    std::size_t samples = 0;
    std::size_t restarts = 0;
    double span = 0;
    std::vector<Series> series;  // of the latest run, its memory first
    std::size_t decisive = 0;    // the series that gives the verdict
    Verdict verdict = Verdict::too_early;
    Cause cause = Cause::none;
    std::optional<Forecast> forecast;
    std::vector<std::string> notes;

    [[nodiscard]] const Series& memory() const { return series.front(); }
    [[nodiscard]] const Series& evidence() const { return series[decisive]; }
    [[nodiscard]] const Series* find(Field field) const;
};

// Judges the latest run of the process.
Result<Diagnosis> diagnose(const std::vector<Sample>& samples, const Criteria& criteria);

// What to do about it. Empty if there is nothing to do.
std::string_view cure_for(const Diagnosis& diagnosis);

enum class Blame { too_early, adds_no_leak, adds_a_leak };

struct Comparison {
    Diagnosis with;
    Diagnosis without;
    Blame blame = Blame::too_early;
    std::optional<Rate> added;  // in the unit of the evidence of `with`
};

// Does whatever differs between two runs, such as a plugin, add a leak?
Result<Comparison> compare(const std::vector<Sample>& with, const std::vector<Sample>& without,
                           Criteria criteria);

}  // namespace highwater::leak
