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

Axis natural_axis(const Run& run) {
    const auto timed = points_of(run, &Sample::time, &Sample::time);
    const auto counted = points_of(run, &Sample::jobs, &Sample::jobs);
    const bool idle = counted.size() >= least_points && rise_of(counted, &Point::x) <= 0;
    return !timed.empty() && (2 * counted.size() <= timed.size() || idle) ? Axis::time : Axis::jobs;
}

Scale scale_for(const Column& column, Axis axis, const Criteria& criteria) {
    const bool jobs = axis == Axis::jobs;
    const double least_span = jobs ? criteria.least_jobs : in_seconds(criteria.least_time);
    if (column.unit == Unit::count)
        return {least_span, 1, column.field == &Sample::arenas ? 2. : 16.};
    // Half of the smallest leak that we undertake to find is negligible.
    return {least_span, 4096, 0x1p18, jobs ? 512. : 0., 0x1p26};
}

std::vector<Series> series_of(const Run& run, Axis axis, const Criteria& criteria) {
    std::vector<Series> all;
    // The first that exists is the memory: RSS rises and falls with mapped files.
    for (const Field field : {&Sample::owned, &Sample::resident, &Sample::heap, &Sample::in_use,
                              &Sample::retained, &Sample::virtual_size, &Sample::arenas,
                              &Sample::mappings, &Sample::descriptors, &Sample::threads}) {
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

// An arena reserves 64 MiB of addresses, but a leak fills one before it needs the next.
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
        found.decisive = static_cast<std::size_t>(&series - found.series.data());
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

std::optional<Forecast> forecast_for(const Diagnosis& found, const Run& run,
                                     std::optional<Bytes> limit) {
    if (const Figure& own = run.back().limit; !limit && own) limit = scaled(Bytes{1}, *own);
    const Series& growing = leaks(&found.memory()) ? found.memory() : found.evidence();
    if (!limit || !leaks(&growing) || growing.unit != Unit::bytes) return std::nullopt;

    const double room = static_cast<double>(limit->count) - found.memory().points.back().y;
    const double left = std::max(room, 0.0) / rate_of(growing);
    const auto pace = points_of(run, &Sample::time, &Sample::jobs);
    const double seconds = rise_of(pace, &Point::x);
    const double jobs = rise_of(pace, &Point::y);
    if (found.axis == Axis::time) return Forecast{*limit, std::nullopt, left};
    return Forecast{*limit, left,
                    seconds > 0 && jobs > 0 ? Figure(left * seconds / jobs) : Figure()};
}

Result<Diagnosis> diagnose_run(const Run& run, const Criteria& criteria) {
    Diagnosis found;
    found.axis = criteria.axis.value_or(natural_axis(run));
    found.samples = run.size();
    found.series = series_of(run, found.axis, criteria);
    if (found.find(&Sample::owned) == nullptr && found.find(&Sample::resident) == nullptr) {
        return fail(fmt::format("the samples have no {0}; add a {0} column, or leave out --against",
                                found.axis == Axis::jobs ? "jobs" : "time"));
    }
    found.span = rise_of(found.memory().points, &Point::x);
    decide(found);
    found.forecast = forecast_for(found, run, criteria.limit);
    return found;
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
            "Memory fell by over half between two rows. If that was a restart, add a pid column.");
    }
    if (found->axis == Axis::time && !criteria.axis && samples.back().jobs) {
        found->notes.emplace_back("No job ended, so a leak for each job would not show.");
    }
    return found;
}

std::string_view cure_for(const Diagnosis& diagnosis) {
    switch (diagnosis.cause) {
        case Cause::none:
            break;
        case Cause::memory:
            if (diagnosis.find(&Sample::in_use) != nullptr) {
                return "Malloc does not account for this growth: look for mmap calls, or a plugin "
                       "with an allocator of its own.";
            }
            return "From outside, fragmentation looks the same. For slurmd, add heapwatch=60 to "
                   "Highwater's line in plugstack.conf to tell them apart. To test a plugin, save "
                   "a run without it and compare with --baseline.";
        case Cause::allocations:
            return "Memory is allocated and never freed, which no malloc setting cures. To find "
                   "the plugin at fault, save a run without it and compare with --baseline.";
        case Cause::fragmentation:
            return "This is fragmentation: malloc keeps freed memory between blocks still in use. "
                   "Start the daemon with MALLOC_MMAP_THRESHOLD_=65536 in its environment, so that "
                   "large blocks go back to the kernel, and MALLOC_ARENA_MAX=2 if it has many "
                   "arenas.";
        case Cause::arenas:
            return "The virtual size grows with glibc's arenas, which reserve 64M each, use little "
                   "of it and stop at eight a core. That is no leak. To cap them, start the daemon "
                   "with MALLOC_ARENA_MAX=2 in its environment.";
        case Cause::descriptors:
            return "Descriptors are opened and never closed: ls -l /proc/PID/fd shows which.";
        case Cause::threads:
            return "Threads start and never end: ps -L -o comm,wchan -p PID shows where they wait.";
        case Cause::mappings:
            return "Mappings are made and never removed, as by threads that nobody joins: "
                   "/proc/PID/maps shows which.";
    }
    return {};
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

    Comparison result{std::move(*one), std::move(*other), Blame::too_early, std::nullopt};
    const Series& mine = result.with.evidence();
    const Series* theirs = result.without.find(mine.field);
    if (theirs == nullptr && mine.unit == Unit::bytes) theirs = &result.without.memory();
    if (theirs == nullptr || !mine.trend.rate || !theirs->trend.rate) return result;

    const Rate added = difference(*mine.trend.rate, *theirs->trend.rate);
    result.added = added;
    if (result.with.verdict == Verdict::steady) result.blame = Blame::adds_no_leak;
    if (result.with.verdict != Verdict::leaking) return result;

    // Two runs never leak exactly alike, however well each is measured.
    const double tolerance = 0.1 * std::max(rate_of(*theirs), 0.0);
    if (added.low > tolerance) {
        result.blame = Blame::adds_a_leak;
    } else if (leaks(theirs)) {
        result.blame = Blame::adds_no_leak;
    }
    return result;
}

}  // namespace highwater::leak
