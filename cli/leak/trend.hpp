// Does a noisy quantity keep growing, or does it level off?
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

namespace highwater::leak {

struct Point {
    double x = 0;  // jobs or seconds
    double y = 0;
};

enum class Verdict { too_early, steady, warming_up, leaking };

// Growth for each unit of x, with a 95% confidence interval.
struct Rate {
    double estimate = 0;
    double low = 0;
    double high = 0;
};

// What is known of a quantity before looking at it.
struct Scale {
    double least_span = 0;             // of x: until then, a cache that fills looks like any leak
    double resolution = 1;             // the least change that y can show
    double least_growth = 0;           // of y: anything smaller is no leak, however regular
    double negligible_rate = 0;        // a rate known to be under this is steady
    double obvious_growth = HUGE_VAL;  // of y: a leak this large need not wait for `least_span`
};

struct Trend {
    Verdict verdict = Verdict::too_early;

    // For a leak, the part of the growth that no warm-up explains. Otherwise the recent slope.
    std::optional<Rate> rate;

    // What a verdict of too early lacks.
    double more_span = 0;
    std::size_t more_points = 0;
};

constexpr std::size_t least_points = 8;

// The points come in order of x. Those that share an x count as one.
Trend find_trend(const std::vector<Point>& points, const Scale& scale);

// The rates come from independent runs.
Rate difference(const Rate& one, const Rate& other);

}  // namespace highwater::leak
