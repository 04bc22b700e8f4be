// Fits y = a + b x + c f(x), where f is each of many curves that level off, and c >= 0. It is a
// leak if b stays above zero for every curve that fits about as well as the best one.
#include "cli/leak/trend.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <numbers>
#include <numeric>
#include <span>
#include <valarray>

namespace highwater::leak {
namespace {

using Values = std::valarray<double>;
using Points = std::span<const Point>;

// Confidence levels, in standard deviations. A leak's interval is wider than the usual 95% one, to
// make up for choosing the curve and the window from the same data. The test for a leak is stricter
// still, because a timer repeats it after every sample.
constexpr double interval_quantile = 1.96;
constexpr double leak_interval_quantile = 2.7;
constexpr double leak_quantile = 3.1;

// The value of Student's t that leaves the same tail as `z` does of the normal distribution.
double student(double z, double freedom) {
    return quantile(boost::math::students_t(freedom), std::erfc(-z / std::numbers::sqrt2) / 2);
}

double dot(const Values& one, const Values& other) { return (one * other).sum(); }

// What `of` gives for each point, less the mean.
Values centred(Points points, auto of) {
    Values values(points.size());
    std::ranges::transform(points, std::begin(values), of);
    return values - values.sum() / static_cast<double>(values.size());
}

// The residuals of a least-squares fit of `values` to a multiple of `cause`.
Values without(const Values& values, const Values& cause) {
    const double size = dot(cause, cause);
    return values - (size > 0 ? dot(values, cause) / size : 0) * cause;
}

// The mean of the middle half, which a passing spike does not move.
Point centre_of(Points points) {
    const auto middle = [&](double Point::*field) {
        std::vector<double> values(points.size());
        std::ranges::transform(points, values.begin(), field);
        std::ranges::sort(values);
        const auto cut = (std::ssize(values) + 1) / 4;
        return std::accumulate(values.begin() + cut, values.end() - cut, 0.0) /
               static_cast<double>(std::ssize(values) - 2 * cut);
    };
    return {middle(&Point::x), middle(&Point::y)};
}

std::vector<Point> one_for_each_x(Points points) {
    std::vector<Point> distinct;
    while (!points.empty()) {
        std::size_t same = 1;
        while (same < points.size() && points[same].x <= points[0].x) ++same;
        distinct.push_back(same == 1 ? points[0] : centre_of(points.first(same)));
        points = points.subspan(same);
    }
    return distinct;
}

std::vector<Point> in_blocks(Points points, std::size_t count) {
    std::vector<Point> blocks;
    for (std::size_t block = 0; block < count; ++block) {
        const std::size_t first = block * points.size() / count;
        const std::size_t end = (block + 1) * points.size() / count;
        blocks.push_back(centre_of(points.subspan(first, end - first)));
    }
    return blocks;
}

// The points from x = `start` on. Neighbouring samples share their noise, which would make the
// intervals too narrow, so they are merged into a few blocks that are nearly independent.
std::vector<Point> window(Points points, double start) {
    const auto before = std::ranges::lower_bound(points, start, {}, &Point::x) - points.begin();
    const std::size_t size =
        std::max(points.size() - static_cast<std::size_t>(before), least_points - 1);
    const std::size_t count = std::clamp<std::size_t>(size / 3, 12, 20);
    return in_blocks(points.last(size), std::min(count, size));
}

struct Fit {
    double slope = 0;
    double leverage = 0;  // the squared error grows by this times the square of a change of slope
    double squared_error = 0;
    double parameters = 2;
    Values residuals;
    bool slow = false;
};

// `x` and `y` are centred, and any other term of the model has been taken out of both.
Fit fit_slope(const Values& x, const Values& y, double parameters = 2, bool slow = false) {
    const double leverage = std::max(dot(x, x), 1e-18);
    const Values residuals = without(y, x);
    return {dot(x, y) / leverage, leverage, dot(residuals, residuals), parameters, residuals, slow};
}

Fit fit_line(Points blocks) {
    return fit_slope(centred(blocks, &Point::x), centred(blocks, &Point::y));
}

struct Noise {
    double variance = 0;
    double freedom = 1;

    // By how much a fit's squared error may exceed the best one's, at this level of confidence.
    [[nodiscard]] double allowance(double quantile) const {
        return std::pow(student(quantile, freedom), 2) * variance;
    }
};

// The variance of the residuals, raised for their autocorrelation, and no less than rounding gives.
Noise noise_of(const Fit& fit, double resolution) {
    const double freedom = static_cast<double>(fit.residuals.size()) - fit.parameters;
    const double lagged = dot(fit.residuals, fit.residuals.shift(1));
    const double correlation = std::clamp(lagged / std::max(fit.squared_error, 1e-18), 0.0, 0.8);
    const double variance = std::max(fit.squared_error / freedom, resolution * resolution / 12);
    return {variance * (1 + correlation) / (1 - correlation), freedom};
}

Rate slope_of(Points blocks, double resolution) {
    const Fit line = fit_line(blocks);
    const double margin =
        std::sqrt(noise_of(line, resolution).allowance(interval_quantile) / line.leverage);
    return {line.slope, line.slope - margin, line.slope + margin};
}

// A line plus each warm-up curve in turn, as x runs from 0 to 1. The slower a curve is to level
// off, the more it looks like a line, so that it could explain away any leak. Such curves are
// marked slow, and `only_quick` leaves them out.
class WarmUpModel {
public:
    WarmUpModel(Points blocks, double resolution)
        : blocks_(blocks),
          x_(centred(blocks, &Point::x)),
          y_(centred(blocks, &Point::y)),
          fits_{fit_slope(x_, y_)} {
        for (int step = 0; step <= 16; ++step) {
            const double pace = std::pow(0.8, step);
            add([=](double x) { return -std::exp(-x / pace); }, pace > 0.3);
        }
        for (const double pace : {0.01, 0.05, 0.1, 0.2, 0.4, 0.8}) {
            add([=](double x) { return x / (x + pace); }, pace > 0.05);
        }
        for (const double pace : {0.01, 0.1, 0.25})
            add([=](double x) { return std::log(x + pace); }, true);
        for (int step = 1; step <= 28; ++step) {  // a cache that fills, and is then full
            add([=](double x) { return std::min(x, step / 40.0); }, step > 20);
        }
        noise_ = noise_of(best(), resolution);
        bends_ =
            best().squared_error + noise_.allowance(interval_quantile) < fits_[0].squared_error;
    }

    // The profile likelihood interval: it holds every slope that fits well enough with some curve.
    [[nodiscard]] Rate rate(double quantile, bool only_quick) const {
        const Fit& chosen = best(only_quick);
        const double estimate = (bends_ ? chosen : fits_[0]).slope;
        const double worst = chosen.squared_error + noise_.allowance(quantile);
        Rate rate{estimate, estimate, estimate};
        for (const Fit& fit : fits_) {
            if (fit.squared_error > worst || (only_quick && fit.slow)) continue;
            const double margin = std::sqrt((worst - fit.squared_error) / fit.leverage);
            rate.low = std::min(rate.low, fit.slope - margin);
            if (&fit == fits_.data() || (bends_ && !inverted(fit)))
                rate.high = std::max(rate.high, fit.slope + margin);
        }
        return rate;
    }

    // Whether some curve fits clearly better than the plain line, and a slow one than any quick
    // one.
    [[nodiscard]] bool bends() const { return bends_; }
    [[nodiscard]] bool bends_slowly() const {
        return best().squared_error + noise_.variance < best(true).squared_error;
    }

    // A cache that became full only near the end is too like a line to be among the curves. It
    // counts only if it fits much better than they do.
    [[nodiscard]] bool has_just_stopped() const {
        for (int step = 140; step < 200; ++step) {
            const auto filled = [=](const Point& block) { return std::min(block.x, step / 200.0); };
            const Fit stopped = fit_slope(centred(blocks_, filled), y_);
            if (2 * stopped.squared_error + noise_.variance < best().squared_error) return true;
        }
        return false;
    }

private:
    void add(auto curve, bool slow) {
        const Values shape = centred(blocks_, [&](const Point& block) { return curve(block.x); });
        if (dot(shape, shape) < 1e-24) return;  // it had levelled off before this window
        fits_.push_back(fit_slope(without(x_, shape), without(y_, shape), 3, slow));
    }

    // A fit with c < 0 is no warm-up, so it cannot be the best. It still bounds the slope from
    // below.
    [[nodiscard]] bool inverted(const Fit& fit) const { return fit.slope > fits_[0].slope; }

    [[nodiscard]] const Fit& best(bool only_quick = false) const {
        return *std::ranges::min_element(fits_, {}, [&](const Fit& fit) {
            return inverted(fit) || (only_quick && fit.slow) ? HUGE_VAL : fit.squared_error;
        });
    }

    Points blocks_;
    Values x_;
    Values y_;
    std::vector<Fit> fits_;  // the plain line comes first
    Noise noise_;
    bool bends_ = false;
};

// One jump, as when a new arena is touched, tilts a line too. A leak grows in every stretch.
bool grows_throughout(Points blocks, double slope) {
    const auto parts = in_blocks(blocks, 5);
    return std::ranges::adjacent_find(parts, [&](const Point& from, const Point& to) {
               return to.y - from.y < 0.35 * slope * (to.x - from.x);
           }) == parts.end();
}

std::optional<Rate> leak_in(Points blocks, const Scale& scale, bool only_quick) {
    const WarmUpModel model(blocks, scale.resolution);
    only_quick = only_quick && !model.bends_slowly();
    const Rate rate = model.rate(leak_quantile, only_quick);
    const double growth = rate.estimate * (blocks.back().x - blocks.front().x);
    const double latest = fit_line(blocks.last(blocks.size() / 2)).slope;
    const bool leaks = rate.low > 0 && growth >= scale.least_growth &&
                       rate.estimate >= 0.7 * latest && grows_throughout(blocks, rate.estimate) &&
                       !model.has_just_stopped();
    return leaks ? std::optional(model.rate(leak_interval_quantile, only_quick)) : std::nullopt;
}

// Here x runs from 0 to 1, which stands for `span`.
Trend classify(Points points, const Scale& scale, double span) {
    const double negligible = scale.negligible_rate * span;
    const auto whole = window(points, 0);
    const WarmUpModel model(whole, scale.resolution);
    // Once a daemon has had time to warm up, a slow curve counts only if it shows in the data.
    const bool only_quick = span >= 2 * scale.least_span && !model.bends_slowly();

    // The second window leaves out a long warm-up, at the price of fewer samples.
    for (const double start : {0.05, 0.3}) {
        if (const auto rate = leak_in(window(points, start), scale, only_quick)) {
            return {Verdict::leaking, rate};
        }
    }

    const auto later = window(points, 0.5);
    const Rate recent = slope_of(later, scale.resolution);
    const double level = std::max(2 * scale.least_growth, 0.02 * later.back().y);
    const bool levels_off = model.bends() || model.has_just_stopped();

    // An even rise may be small only because the watch was short, so it is not called steady.
    const bool creeps = !levels_off && recent.low > std::max(16 * scale.resolution, negligible);
    if ((recent.high <= level && !creeps) || (recent.high <= negligible && recent.low <= 0)) {
        return {Verdict::steady, recent};
    }
    if (recent.low > 0 && levels_off) return {Verdict::warming_up, recent};

    // At the same pace of sampling, a slope's error falls as the span to the power of 1.5.
    const double wanted = std::max({level, negligible, recent.estimate / 4});
    const double factor = std::pow((recent.high - recent.estimate) / wanted, 2.0 / 3);
    return {Verdict::too_early, recent, std::clamp(factor - 1, 0.5, 9.0)};
}

}  // namespace

Trend find_trend(const std::vector<Point>& points, const Scale& scale) {
    auto distinct = one_for_each_x(points);
    const double span = distinct.empty() ? 0 : distinct.back().x - distinct.front().x;
    const double missing = std::max(scale.least_span - span, 0.0);
    if (distinct.size() < least_points) {
        return {Verdict::too_early, std::nullopt, missing, least_points - distinct.size()};
    }

    const double origin = distinct.front().x;
    for (Point& point : distinct) point.x = (point.x - origin) / span;
    Trend trend = classify(distinct, scale, span);
    const Rate whole = trend.rate.value_or(Rate{});
    trend.rate = {whole.estimate / span, whole.low / span, whole.high / span};
    trend.more_span *= span;

    const bool obvious = trend.verdict == Verdict::leaking && whole.low >= scale.obvious_growth;
    if (missing > 0 && !obvious) return {Verdict::too_early, trend.rate, missing};
    return trend;
}

Rate difference(const Rate& one, const Rate& other) {
    const double estimate = one.estimate - other.estimate;
    return {estimate, estimate - std::hypot(one.estimate - one.low, other.high - other.estimate),
            estimate + std::hypot(one.high - one.estimate, other.estimate - other.low)};
}

}  // namespace highwater::leak
