#include "cli/top/trend.hpp"

#include <algorithm>
#include <cmath>

namespace highwater::cli {
namespace {

double need_at(const std::vector<Moment>& moments, WallTime time) {
    const auto need = [](const Moment& moment) { return ratio(moment.held.need(), Bytes{1}); };
    const auto after = std::ranges::upper_bound(moments, time, {}, &Moment::time);
    const Moment& before = *std::prev(after);
    if (after == moments.end()) return need(before);
    return std::lerp(need(before), need(*after),
                     in_seconds(time - before.time) / in_seconds(after->time - before.time));
}

}  // namespace

// The median slope between evenly spaced instants. Unlike a least-squares line, it is moved
// neither by a spike nor by the burst of samples that a spike brings.
std::optional<double> growth_rate(const std::vector<Moment>& moments) {
    if (moments.empty()) return std::nullopt;
    const Milliseconds span = std::min(trend_window, moments.back().time - moments.front().time);
    if (span < 500ms) return std::nullopt;

    constexpr int instants = 16;
    const Milliseconds gap = span / (instants - 1);
    std::vector<double> slopes;
    for (int late = 0; late < instants; ++late) {
        for (int early = late + 1; early < instants; ++early) {
            const WallTime end = moments.back().time;
            slopes.push_back(
                (need_at(moments, end - gap * late) - need_at(moments, end - gap * early)) /
                in_seconds(gap * (early - late)));
        }
    }
    std::ranges::sort(slopes);
    const double rate = slopes[slopes.size() / 2];

    // The kernel charges a cgroup 64 pages at a time.
    return std::abs(rate) * in_seconds(span) < ratio(pages(64), Bytes{1}) ? 0 : rate;
}

std::optional<Milliseconds> time_to_fill(Bytes room, std::optional<double> rate) {
    if (!rate || *rate <= 0) return std::nullopt;
    const std::chrono::duration<double> time(ratio(room, Bytes{1}) / *rate);
    if (time > 365 * 24h) return std::nullopt;
    return std::chrono::round<Milliseconds>(time);
}

}  // namespace highwater::cli
