// A cgroup, with all that has been learnt about it so far.
#pragma once

#include "common/kernel/cgroup.hpp"
#include "common/model/estimator.hpp"
#include "common/record/record.hpp"

namespace highwater {

// Reading and judging are apart because the node's counters, which belong to the judgement, are
// read once after all the cgroups.
class WatchedCgroup {
public:
    // `start` is the moment at which we began, with no memory in it.
    WatchedCgroup(CgroupPath path, const Sample& start);

    // For a cgroup that is older than our step: what happened before now is not ours to judge.
    void disregard_past();

    // Returns false if the cgroup cannot be read.
    bool read();
    [[nodiscard]] bool changed() const { return cgroup_->changed_since(latest().memory); }

    // Whether, and by about how much, what read() got differs from the sample before.
    [[nodiscard]] bool has_news() const { return unjudged_ && *unjudged_ != latest().memory; }
    [[nodiscard]] Bytes unjudged_change() const;

    // Takes in what read() got, if anything. `now` brings the time and the node's counters.
    std::optional<Estimator::Update> judge(Sample now, Trust trust = Trust::all);

    void read_cpu();
    void read_details();

    [[nodiscard]] const CgroupPath& path() const { return path_; }
    [[nodiscard]] const Cgroup& cgroup() const { return *cgroup_; }
    [[nodiscard]] bool measured() const { return measured_; }
    [[nodiscard]] const Estimator& estimator() const { return estimator_; }
    [[nodiscard]] const Sample& latest() const { return estimator_.latest(); }
    [[nodiscard]] const std::optional<CpuTime>& cpu() const { return cpu_; }
    [[nodiscard]] const CgroupDetails& details() const { return details_; }

    // All but the timeline, and what comes from processes and the kernel's log.
    [[nodiscard]] Usage usage() const;

private:
    CgroupPath path_;
    std::unique_ptr<Cgroup> cgroup_;
    Estimator estimator_;
    std::optional<MemoryReading> unjudged_;
    bool measured_ = false;
    std::optional<CpuTime> cpu_;
    CgroupDetails details_;
};

}  // namespace highwater
