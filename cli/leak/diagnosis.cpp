#include "cli/leak/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace highwater::leak {
namespace {

using Run = std::vector<Sample>;

constexpr double arena_size = 0x1p26;

Field field_of(Axis axis) { return axis == Axis::jobs ? &Sample::jobs : &Sample::time; }

std::vector<Point> points_of(const Run& run, Field across, Field up) {
    std::vector<Point> points;
    for (const Sample& sample : run) {
        const Figure& x = sample.*across;
        const Figure& y = sample.*up;
        if (x && y) points.push_back({*x, *y});
    }
    std::ranges::stable_sort(points, {}, &Point::x);
    return points;
}

double rise_of(const std::vector<Point>& points, double Point::*field) {
    return points.empty() ? 0 : points.back().*field - points.front().*field;
}

// Jobs, unless most samples lack a count or no job has ended.
Axis natural_axis(const Run& run) {
    const auto timed = points_of(run, &Sample::time, &Sample::time);
    const auto counted = points_of(run, &Sample::jobs, &Sample::jobs);
    const bool idle = counted.size() >= 2 && rise_of(counted, &Point::x) <= 0;
    return !timed.empty() && (2 * counted.size() <= timed.size() || idle) ? Axis::time : Axis::jobs;
}

Scale scale_for(const Column& column, Axis axis, const Criteria& criteria) {
    const bool jobs = axis == Axis::jobs;
    const double least_span =
        jobs ? static_cast<double>(criteria.least_jobs) : in_seconds(criteria.least_time);
    if (column.unit == Unit::count)
        return {least_span, 1, column.field == &Sample::arenas ? 2. : 16.};
    // The manual promises to find a leak of 1 KiB a job, and half of that counts as none.
    return {.least_span = least_span,
            .resolution = 4096,
            .least_growth = 0x1p18,
            .negligible_rate = jobs ? 512. : 0.,
            .obvious_growth = 0x1p26};
}

std::vector<Series> series_of(const Run& run, Axis axis, const Criteria& criteria) {
    std::vector<Series> all;
    // The first that exists stands for the memory. RSS is second best: mapped files move it.
    for (const Field field :
         {&Sample::private_size, &Sample::resident, &Sample::heap, &Sample::in_use,
          &Sample::retained, &Sample::virtual_size, &Sample::arenas, &Sample::mappings,
          &Sample::descriptors, &Sample::threads}) {
        auto points = points_of(run, field_of(axis), field);
        if (points.empty()) continue;
        const Column& column = *std::ranges::find(columns, field, &Column::field);
        const Trend trend = find_trend(points, scale_for(column, axis, criteria));
        all.push_back({column.name, field, column.unit, std::move(points), trend});
    }
    return all;
}

bool leaks(const Series* series) {
    return series != nullptr && series->trend.verdict == Verdict::leaking;
}

double rate_of(const Series& series) { return series.trend.rate.value_or(Rate{}).estimate; }

// Whether new arenas explain the virtual size. Each reserves 64 MiB of addresses, and a leak would
// fill one before it needed the next.
bool arenas_explain(const Diagnosis& found) {
    const double grown = rise_of(found.memory().points, &Point::y);
    if (const Series* arenas = found.find(&Sample::arenas)) {
        const double added = rise_of(arenas->points, &Point::y);
        return added >= 2 && grown < added * arena_size / 4;
    }
    const Series* addresses = found.find(&Sample::virtual_size);
    const double reserved = addresses != nullptr ? rise_of(addresses->points, &Point::y) : 0;
    return reserved >= 2 * arena_size && grown < reserved / 4;
}

// Whether memory grows only while arenas are added, by no more than a busy thread leaves in each.
bool grows_with_arenas(const Diagnosis& found) {
    const Series* arenas = found.find(&Sample::arenas);
    return leaks(arenas) && rate_of(found.memory()) < rate_of(*arenas) * arena_size / 16;
}

void decide(Diagnosis& found) {
    const auto settle = [&](const Series& series, Verdict verdict, Cause cause) {
        found.deciding_index = static_cast<std::size_t>(&series - found.series.data());
        found.verdict = verdict;
        found.cause = cause;
    };
    const Series& memory = found.memory();
    const Series* in_use = found.find(&Sample::in_use);
    const Series* retained = found.find(&Sample::retained);
    const bool grows = leaks(&memory) || memory.trend.verdict == Verdict::warming_up;

    // Freed space hides a leak from outside until it is used up, so malloc's own count comes first.
    if (leaks(in_use) && (!leaks(&memory) || rate_of(*in_use) >= rate_of(memory) / 4)) {
        return settle(leaks(&memory) ? memory : *in_use, Verdict::leaking, Cause::allocations);
    }
    const bool fragments = grows && retained != nullptr && in_use != nullptr &&
                           rate_of(*retained) > rate_of(memory) / 2 &&
                           rate_of(*in_use) < rate_of(memory) / 4;
    if (leaks(&memory) && !fragments && !grows_with_arenas(found)) {
        // Each thread that is never joined keeps its stack: a mapping, and a few pages.
        const bool mapped =
            leaks(found.find(&Sample::mappings)) && !leaks(found.find(&Sample::heap));
        const Cause cause = mapped ? Cause::mappings : Cause::memory;
        return settle(memory, Verdict::leaking,
                      leaks(found.find(&Sample::threads)) ? Cause::threads : cause);
    }
    if (leaks(in_use)) return settle(*in_use, Verdict::leaking, Cause::allocations);

    const bool arenas = arenas_explain(found);
    for (const auto& [field, cause] : {std::pair{&Sample::descriptors, Cause::descriptors},
                                       std::pair{&Sample::threads, Cause::threads},
                                       std::pair{&Sample::mappings, Cause::mappings}}) {
        const Series* series = found.find(field);
        if (leaks(series)) return settle(*series, Verdict::leaking, cause);
    }
    if (fragments && !grows_with_arenas(found)) {
        return settle(*in_use, in_use->trend.verdict, Cause::fragmentation);
    }
    settle(memory, leaks(&memory) ? Verdict::warming_up : memory.trend.verdict,
           arenas ? Cause::arenas : Cause::none);
}

// When memory reaches the limit: for a leak at its rate, and before a verdict at the rate so far.
void forecast(Diagnosis& found, const Run& run, std::optional<Bytes> limit) {
    if (const Figure& own = run.back().limit; !limit && own) limit = scaled(Bytes{1}, *own);
    found.has_limit = limit.has_value();
    const double now = found.memory().points.back().y;
    const Series& growing = leaks(&found.memory()) ? found.memory() : found.deciding();
    double rate = leaks(&growing) && growing.unit == Unit::bytes ? rate_of(growing) : 0;
    if (found.verdict == Verdict::too_early && found.growth > 0 && found.span > 0) {
        const Trend& trend = found.deciding().trend;
        const double gap = found.span / static_cast<double>(found.memory().points.size() - 1);
        const double wait = std::max(trend.more_span, gap * static_cast<double>(trend.more_points));
        rate = found.growth / found.span;
        found.size_at_verdict = now + rate * wait;
        if (scaled(Bytes{1}, *found.size_at_verdict) < limit) return;
    }
    if (!limit || rate <= 0) return;

    const double left = std::max(static_cast<double>(limit->count) - now, 0.0) / rate;
    const auto pace = points_of(run, &Sample::time, &Sample::jobs);
    const double seconds = rise_of(pace, &Point::x);
    const double jobs = rise_of(pace, &Point::y);
    const Figure time_left = seconds > 0 && jobs > 0 ? Figure(left * seconds / jobs) : Figure();
    found.forecast =
        found.axis == Axis::time ? Forecast{*limit, {}, left} : Forecast{*limit, left, time_left};
}

Result<Diagnosis> diagnose_run(const Run& run, const Criteria& criteria) {
    Diagnosis found;
    found.axis = criteria.axis.value_or(natural_axis(run));
    found.samples = run.size();
    found.series = series_of(run, found.axis, criteria);
    if (found.find(&Sample::private_size) == nullptr && found.find(&Sample::resident) == nullptr) {
        return fail(fmt::format("the samples have no {0}; add a {0} column, or leave out --against",
                                found.axis == Axis::jobs ? "jobs" : "time"));
    }
    found.span = rise_of(found.memory().points, &Point::x);
    found.growth = rise_of(found.memory().points, &Point::y);
    decide(found);
    forecast(found, run, criteria.limit);
    return found;
}

// The samples of each run of the process, oldest first.
std::vector<Run> split_runs(const std::vector<Sample>& samples) {
    std::vector<Run> runs;
    Sample named;  // the last that said which process it was of
    for (const Sample& sample : samples) {
        if (runs.empty() || restarted(named, sample)) runs.emplace_back();
        runs.back().push_back(sample);
        if (sample.pid || sample.started) named = sample;
    }
    return runs;
}

bool has_collapsed(const std::vector<Point>& points) {
    return std::ranges::adjacent_find(points, [](const Point& before, const Point& after) {
               return after.y < before.y / 2;
           }) != points.end();
}

}  // namespace

const Series* Diagnosis::find(Field field) const {
    const auto found = std::ranges::find(series, field, &Series::field);
    return found == series.end() ? nullptr : &*found;
}

Result<Diagnosis> diagnose(const std::vector<Sample>& samples, const Criteria& criteria) {
    const auto runs = split_runs(samples);
    if (runs.empty()) return fail("there are no samples; take some with --save");
    auto found = diagnose_run(runs.back(), criteria);
    if (!found) return found;

    found->restarts = runs.size() - 1;
    if (found->restarts > 0) {
        found->notes.push_back(
            fmt::format("The process restarted {}. Only its latest run is judged.",
                        runs.size() == 2 ? "once" : fmt::format("{} times", found->restarts)));
        const auto before = diagnose_run(runs[runs.size() - 2], criteria);
        if (before && before->verdict == Verdict::leaking) {
            found->notes.emplace_back("The run before it was leaking.");
        }
    } else if (!samples.back().pid && has_collapsed(found->memory().points)) {
        found->notes.emplace_back(
            "Memory fell by over half between two rows. If that was a restart, add a pid column. "
            "If the last row was cut off, remove it.");
    }
    if (found->axis == Axis::time && !criteria.axis && samples.back().jobs) {
        found->notes.emplace_back("No job ended, so a leak for each job would not show.");
    }
    return found;
}

Result<Comparison> compare(const std::vector<Sample>& with, const std::vector<Sample>& without,
                           Criteria criteria) {
    auto one = diagnose(with, criteria);
    auto other = diagnose(without, criteria);
    if (one && other && one->axis != other->axis) {
        criteria.axis = Axis::time;
        one = diagnose(with, criteria);
        other = diagnose(without, criteria);
        if (!one || !other) {
            return fail("one run has only jobs and the other only time; give both the same column");
        }
    }
    if (!one || !other) return fail(one ? other.error() : one.error());

    Comparison result{std::move(*one), std::move(*other), PluginVerdict::too_early, std::nullopt};
    const Series& mine = result.with.deciding();
    const Series* theirs = result.without.find(mine.field);
    if (theirs == nullptr && mine.unit == Unit::bytes) theirs = &result.without.memory();
    if (theirs == nullptr || !mine.trend.rate || !theirs->trend.rate) return result;

    const Rate added = difference(*mine.trend.rate, *theirs->trend.rate);
    result.added = added;
    if (result.with.verdict == Verdict::steady) result.plugin = PluginVerdict::adds_no_leak;
    if (result.with.verdict != Verdict::leaking) return result;

    // Two runs never leak exactly alike, however well each is measured.
    const double tolerance = 0.1 * std::max(rate_of(*theirs), 0.0);
    if (added.low > tolerance) {
        result.plugin = PluginVerdict::adds_a_leak;
    } else if (leaks(theirs)) {
        result.plugin = PluginVerdict::adds_no_leak;
    }
    return result;
}

}  // namespace highwater::leak
