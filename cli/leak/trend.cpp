// The model is y = a + b x + c f(x), where f is one of many curves that level off and c >= 0.
// A leak is a b that stays above zero whichever of those curves is given the benefit of the doubt.
#include "cli/leak/trend.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace highwater::leak {
namespace {

using Values = std::vector<double>;
using Points = std::span<const Point>;

// Normal quantiles. A leak's interval is widened to keep its 95% although the curve and the window
// are chosen from the same data. Calling a leak takes still more: a timer asks again and again.
constexpr double interval_quantile = 1.96;
constexpr double leak_interval_quantile = 2.7;
constexpr double leak_quantile = 3.1;

// Student's t for the same tail, by the Cornish-Fisher expansion.
double student(double z, double freedom) {
    const double square = z * z;
    return z * (1 + (square + 1) / (4 * freedom) +
                ((5 * square + 16) * square + 3) / (96 * freedom * freedom) +
                (((3 * square + 19) * square + 17) * square - 15) / (384 * std::pow(freedom, 3)));
}

double dot(const Values& one, const Values& other) {
    return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

double mean(std::span<const double> values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

Values centred(Values values) {
    const double middle = mean(values);
    for (double& value : values) value -= middle;
    return values;
}

// What least squares leaves of `values` once `cause` has explained all that it can.
Values without(Values values, const Values& cause) {
    const double size = dot(cause, cause);
    const double share = size > 0 ? dot(values, cause) / size : 0;
    for (std::size_t at = 0; at < values.size(); ++at) values[at] -= share * cause[at];
    return values;
}

Values column(Points points, double Point::*field) {
    Values values;
    for (const Point& point : points) values.push_back(point.*field);
    return values;
}

// The mean of the middle half, which a passing spike does not move.
Point centre_of(Points points) {
    const auto middle = [&](double Point::*field) {
        Values values = column(points, field);
        std::ranges::sort(values);
        const std::size_t cut = (values.size() + 1) / 4;
        return mean(std::span(values).subspan(cut, values.size() - 2 * cut));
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

// The points from x = `start` on. Neighbouring samples share their noise, so a thousand of them
// are not a thousand witnesses: they are merged into a few blocks that are nearly independent.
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

// `x` and `y` are centred, and free of whatever else the model has.
Fit fit_slope(const Values& x, const Values& y) {
    Fit fit;
    fit.leverage = std::max(dot(x, x), 1e-18);
    fit.slope = dot(x, y) / fit.leverage;
    fit.residuals = without(y, x);
    fit.squared_error = dot(fit.residuals, fit.residuals);
    return fit;
}

struct Noise {
    double variance = 0;
    double freedom = 1;

    // How much worse than the best a fit may be, and still be believed.
    [[nodiscard]] double allowance(double quantile) const {
        return std::pow(student(quantile, freedom), 2) * variance;
    }
};

// Residuals that follow one another carry less information than their number suggests.
Noise noise_of(const Fit& fit, double grain) {
    const Values& rest = fit.residuals;
    const double freedom = static_cast<double>(rest.size()) - fit.parameters;
    const double lagged = std::inner_product(rest.begin() + 1, rest.end(), rest.begin(), 0.0);
    const double memory = std::clamp(lagged / std::max(fit.squared_error, 1e-18), 0.0, 0.8);
    const double rounding = grain * grain / 12;
    return {std::max(fit.squared_error / freedom, rounding) * (1 + memory) / (1 - memory), freedom};
}

Fit fit_line(Points blocks) {
    return fit_slope(centred(column(blocks, &Point::x)), centred(column(blocks, &Point::y)));
}

Rate slope_of(Points blocks, double grain) {
    const Fit line = fit_line(blocks);
    const double margin =
        std::sqrt(noise_of(line, grain).allowance(interval_quantile) / line.leverage);
    return {line.slope, line.slope - margin, line.slope + margin};
}

// Ways to level off, as x runs from 0 to 1.
struct WarmUp {
    double (*shape)(double x, double pace);
    double pace;
    bool slow = false;

    [[nodiscard]] Values over(Points blocks) const {
        Values values;
        for (const Point& block : blocks) values.push_back(shape(block.x, pace));
        return centred(values);
    }
};

double settling(double x, double pace) { return -std::exp(-x / pace); }
double saturating(double x, double pace) { return x / (x + pace); }
double creeping(double x, double pace) { return std::log(x + pace); }
double filling(double x, double full) { return std::min(x, full); }

// The slower a curve, the more it looks like a line, until no leak could be told from it. So
// once a daemon has had time to warm up, a slow curve counts only if it shows in the data.
std::vector<WarmUp> warm_up_curves() {
    std::vector<WarmUp> curves;
    for (int step = 0; step <= 16; ++step) {
        const double pace = std::pow(0.8, step);
        curves.push_back({settling, pace, pace > 0.3});
    }
    for (const double pace : {0.01, 0.05, 0.1, 0.2, 0.4, 0.8}) {
        curves.push_back({saturating, pace, pace > 0.05});
    }
    for (const double pace : {0.01, 0.1, 0.25}) curves.push_back({creeping, pace, true});
    for (int step = 1; step <= 28; ++step) curves.push_back({filling, step / 40.0, step > 20});
    return curves;
}

class WarmUpModel {
public:
    WarmUpModel(Points blocks, double grain) : fits_{fit_line(blocks)} {
        const Values x = centred(column(blocks, &Point::x));
        const Values y = centred(column(blocks, &Point::y));
        for (const WarmUp& curve : warm_up_curves()) {
            const Values shape = curve.over(blocks);
            if (dot(shape, shape) < 1e-24) continue;  // it was level before this window
            Fit fit = fit_slope(without(x, shape), without(y, shape));
            fit.parameters = 3;
            fit.slow = curve.slow;
            // A curve that would have to be subtracted explains nothing, but it still shows how
            // far the slope could fall if the curve were added.
            (fit.slope > fits_.front().slope ? subtracted_ : fits_).push_back(std::move(fit));
        }
        noise_ = noise_of(best(), grain);
    }

    // The profile likelihood interval: every slope that some curve makes believable.
    [[nodiscard]] Rate rate(double quantile, bool only_quick) const {
        const Fit& chosen = only_quick ? best_quick() : best();
        const double estimate = (bends() ? chosen : fits_.front()).slope;
        const double worst = chosen.squared_error + noise_.allowance(quantile);
        Rate rate{estimate, estimate, estimate};
        for (const auto* group : {&fits_, &subtracted_}) {
            for (const Fit& fit : *group) {
                if (fit.squared_error > worst || (only_quick && fit.slow)) continue;
                const double margin = std::sqrt((worst - fit.squared_error) / fit.leverage);
                rate.low = std::min(rate.low, fit.slope - margin);
                if (&fit == fits_.data() || (bends() && group == &fits_)) {
                    rate.high = std::max(rate.high, fit.slope + margin);
                }
            }
        }
        return rate;
    }

    [[nodiscard]] bool bends() const {
        return best().squared_error + noise_.allowance(interval_quantile) <
               fits_.front().squared_error;
    }

    [[nodiscard]] bool bends_slowly() const {
        return best().squared_error + noise_.variance < best_quick().squared_error;
    }

    // A cache that has only just filled is too like a line to get the benefit of the doubt.
    // It counts if it fits clearly better than anything else.
    [[nodiscard]] bool has_just_stopped(Points blocks) const {
        const Values y = centred(column(blocks, &Point::y));
        for (int step = 140; step < 200; ++step) {
            const Fit stopped = fit_slope(WarmUp{filling, step / 200.0}.over(blocks), y);
            if (2 * stopped.squared_error + noise_.variance < best().squared_error) return true;
        }
        return false;
    }

private:
    [[nodiscard]] const Fit& best() const {
        return *std::ranges::min_element(fits_, {}, &Fit::squared_error);
    }
    [[nodiscard]] const Fit& best_quick() const {
        return *std::ranges::min_element(
            fits_, {}, [](const Fit& fit) { return fit.slow ? HUGE_VAL : fit.squared_error; });
    }

    std::vector<Fit> fits_;  // the plain line comes first
    std::vector<Fit> subtracted_;
    Noise noise_;
};

// One jump, as when a new arena is touched, tilts a line too. A leak grows in every stretch.
bool grows_throughout(Points blocks, double slope) {
    const auto parts = in_blocks(blocks, 5);
    return std::ranges::adjacent_find(parts, [&](const Point& from, const Point& to) {
               return to.y - from.y < 0.35 * slope * (to.x - from.x);
           }) == parts.end();
}

std::optional<Rate> leak_in(Points blocks, const Scale& scale, bool only_quick) {
    const WarmUpModel model(blocks, scale.grain);
    only_quick = only_quick && !model.bends_slowly();
    const Rate rate = model.rate(leak_quantile, only_quick);
    const double growth = rate.estimate * (blocks.back().x - blocks.front().x);
    const double latest = fit_line(blocks.last(blocks.size() / 2)).slope;
    const bool leaks = rate.low > 0 && growth >= scale.least_growth &&
                       rate.estimate >= 0.7 * latest && grows_throughout(blocks, rate.estimate) &&
                       !model.has_just_stopped(blocks);
    return leaks ? std::optional(model.rate(leak_interval_quantile, only_quick)) : std::nullopt;
}

// Here x runs from 0 to 1, which stands for `span`.
Trend classify(Points points, const Scale& scale, double span) {
    const double negligible = scale.negligible_rate * span;
    const bool only_quick =
        span >= 2 * scale.least_span && !WarmUpModel(window(points, 0), scale.grain).bends_slowly();

    // The second look leaves out a long warm-up, at the price of fewer samples.
    for (const double start : {0.05, 0.3}) {
        if (const auto rate = leak_in(window(points, start), scale, only_quick)) {
            return {Verdict::leaking, rate};
        }
    }

    const auto later = window(points, 0.5);
    const Rate recent = slope_of(later, scale.grain);
    const double level = std::max(2 * scale.least_growth, 0.02 * later.back().y);
    const auto whole = window(points, 0);
    const WarmUpModel model(whole, scale.grain);
    const bool levels_off = model.bends() || model.has_just_stopped(whole);

    // An even rise that is small only for want of time may be the start of a leak.
    const bool creeps = !levels_off && recent.low > std::max(16 * scale.grain, negligible);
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

    const bool flagrant = trend.verdict == Verdict::leaking && whole.low >= scale.flagrant_growth;
    if (missing > 0 && !flagrant) return {Verdict::too_early, trend.rate, missing};
    return trend;
}

Rate difference(const Rate& one, const Rate& other) {
    const double estimate = one.estimate - other.estimate;
    return {estimate, estimate - std::hypot(one.estimate - one.low, other.high - other.estimate),
            estimate + std::hypot(one.high - one.estimate, other.estimate - other.low)};
}

}  // namespace highwater::leak
