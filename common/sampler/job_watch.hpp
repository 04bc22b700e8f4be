// The job's cgroup on this node, less what its slurmstepds are charged.
#pragma once

#include "common/model/timeline.hpp"
#include "common/sampler/watched_cgroup.hpp"

namespace highwater {

class JobWatch {
public:
    JobWatch(const CgroupPath& path, const Sample& start);

    // Every step of a job watches it, so memory.stat is read only if something has changed.
    void read(bool own_step_changed);

    [[nodiscard]] bool has_news() const { return job_.has_news(); }

    // `own_movement` is what went on in our step. A step that was idle has been sampling slowly,
    // and leaves the guesswork to the one that was busy.
    void judge(const Sample& now, Bytes own_movement);

    // Brings up to date what is not read at each sample.
    void read_details();

    [[nodiscard]] std::optional<Need> need() const;
    [[nodiscard]] Bytes stepd() const { return stepd_at_peak_.need(); }
    [[nodiscard]] std::optional<Bytes> limit() const;
    void describe(Record& record) const;

private:
    void weigh_stepds(Clock::time_point now);

    WatchedCgroup job_;
    Timeline timeline_;
    std::optional<std::string> memory_stat_;

    Breakdown stepd_at_peak_;
    Bytes peak_when_weighed_;
    Clock::time_point may_weigh_at_;
};

}  // namespace highwater
