// Turns a cgroup's samples into its need.
#pragma once

#include <vector>

#include "common/model/gap.hpp"

namespace highwater {

// How much of a gap's evidence to use.
enum class Trust {
    all,
    only_certain,  // another step's sampler was watching more closely
};

class Estimator {
public:
    // `first` is where the counters stood when we began: all zero, for a new cgroup.
    explicit Estimator(const Sample& first);

    struct Update {
        Bytes moved;
        std::optional<Moment> spike;  // one that has now been settled, a few samples back
    };
    Update add(const Sample& sample, Trust trust = Trust::all);

    [[nodiscard]] Need need() const;
    [[nodiscard]] Moment peak() const;
    [[nodiscard]] const Sample& latest() const { return latest_; }

private:
    struct RecentGap {
        Gap gap;
        Bytes grown;
        double seconds = 0;
        Moment higher_end;
    };

    [[nodiscard]] double churn_around(std::size_t index) const;
    [[nodiscard]] Moment crest_of(std::size_t index) const;

    Sample latest_;
    std::vector<RecentGap> recent_;  // a gap is judged by its neighbours, so it settles late
    Moment settled_peak_;
    Bytes low_;
    Bytes high_;
};

}  // namespace highwater
