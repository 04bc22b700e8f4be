#include "common/model/estimator.hpp"

#include <algorithm>
#include <array>

namespace highwater {
namespace {

constexpr std::size_t neighbours = 3;  // on each side

// Counters that are read one after another disagree by about this much.
constexpr Bytes noise = mib(1);

}  // namespace

Estimator::Estimator(const Sample& first)
    : latest_(first),
      settled_peak_{first.wall, first.memory.held},
      low_(first.memory.held.need() - first.memory.kernel_maybe_cache),
      high_(first.memory.held.need()) {}

Estimator::Update Estimator::add(const Sample& sample, Trust trust) {
    Gap gap = weigh_gap(latest_, sample);
    if (trust == Trust::only_certain) {
        gap.by_peak = gap.room = gap.certain;
        gap.possible = std::max(gap.seen, gap.certain);
    }
    low_ = std::max(low_, gap.certain);
    high_ = std::max(high_, gap.possible);

    const Sample& higher =
        latest_.memory.held.need() > sample.memory.held.need() ? latest_ : sample;
    if (recent_.size() > 2 * neighbours) recent_.erase(recent_.begin());
    recent_.push_back({gap, sample.memory.held.need() - latest_.memory.held.need(),
                       std::max(1e-3, in_seconds(sample.time - latest_.time)),
                       Moment{higher.wall, higher.memory.held}});
    latest_ = sample;

    Update update{gap.moved, std::nullopt};
    if (recent_.size() > neighbours) {
        const std::size_t settled = recent_.size() - 1 - neighbours;
        const Moment crest = crest_of(settled);
        if (crest.held.need() > settled_peak_.held.need()) settled_peak_ = crest;
        if (crest.held.need() > recent_[settled].gap.seen + noise) update.spike = crest;
    }
    return update;
}

// The rate, in bytes a second, at which memory was steadily being faulted in and freed again
// before or after a gap. The median keeps one spike from counting against the next.
double Estimator::churn_around(std::size_t index) const {
    const auto median_rate = [&](std::size_t first, std::size_t end) {
        std::array<double, neighbours> rates{};
        for (std::size_t at = first; at < end; ++at) {
            const Bytes untraced = recent_[at].gap.untraced - noise / 4;
            rates.at(at - first) = static_cast<double>(untraced.count) / recent_[at].seconds;
        }
        std::ranges::sort(rates);
        return rates[neighbours / 2];
    };
    const double after = median_rate(index + 1, std::min(index + 1 + neighbours, recent_.size()));

    // If the gap before kept most of what it faulted in, this one begins on a rising edge.
    if (index > 0 && recent_[index - 1].grown > recent_[index - 1].gap.untraced + noise)
        return after;
    return std::max(median_rate(index - std::min(index, neighbours), index), after);
}

// Faults that left no trace are a spike if they stand out, at twice the usual rate or more.
Moment Estimator::crest_of(std::size_t index) const {
    const auto& [gap, grown, seconds, higher_end] = recent_[index];
    const Bytes usual = scaled(Bytes{1}, churn_around(index) * seconds);
    const Bytes by_faults = std::min(gap.room, gap.seen + (gap.untraced - usual * 2));
    const Bytes extra = std::min(std::max(gap.by_peak, by_faults), gap.possible) - gap.seen;

    Moment crest = higher_end;
    const Bytes anonymous = std::min(extra, gap.untraced + noise);
    crest.held.anonymous += anonymous;
    crest.held.shared += extra - anonymous;
    return crest;
}

Moment Estimator::peak() const {
    Moment peak = settled_peak_;
    for (std::size_t index = recent_.size() - std::min(recent_.size(), neighbours);
         index < recent_.size(); ++index) {
        const Moment crest = crest_of(index);
        if (crest.held.need() > peak.held.need()) peak = crest;
    }
    return peak;
}

Need Estimator::need() const { return {peak().held.need(), low_, high_}; }

}  // namespace highwater
