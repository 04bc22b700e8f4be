// A job's cgroup also holds its slurmstepds, whose memory is no part of the job's need.
#pragma once

#include "common/model/memory.hpp"

namespace highwater {

// What a job's slurmstepds hold. Their cache is as reclaimable as any other, and stays in.
class StepdShare {
public:
    StepdShare() = default;
    explicit StepdShare(const Breakdown& held) : anonymous_(held.anonymous), kernel_(held.kernel) {}

    [[nodiscard]] Bytes size() const { return anonymous_ + kernel_; }

    [[nodiscard]] Moment taken_from(Moment job) const {
        job.held.anonymous = job.held.anonymous - anonymous_;
        job.held.kernel = job.held.kernel - kernel_;
        return job;
    }

    [[nodiscard]] Need taken_from(const Need& job) const {
        return {job.estimate - size(), job.low - size(),
                job.high ? std::optional(*job.high - size()) : std::nullopt};
    }

private:
    Bytes anonymous_;
    Bytes kernel_;
};

}  // namespace highwater
