// The need of a step, of each of its tasks and of its job, from observations alone. It reads no
// clock and no file, so a trace replays to the same figures.
#pragma once

#include "common/model/estimator.hpp"
#include "common/model/peak_process.hpp"
#include "common/model/scan_schedule.hpp"
#include "common/model/stepd_share.hpp"
#include "common/model/timeline.hpp"

namespace highwater {

struct CgroupFigures {
    Need need;
    Moment peak;
    Moment latest;
    MemoryReading counters;  // the last reading
    MeasuredBy measured_by = MeasuredBy::samples;
};

// What only a step or a job has.
struct CgroupHistory {
    std::vector<Moment> timeline;
    std::optional<PeakProcess> peak_process;
    std::optional<Bytes> dirty_peak;
    std::optional<Bytes> mapped_files;
    std::optional<Bytes> locked_files;  // whichever cgroup was charged for them
    std::optional<Bytes> uncharged_shared;
    std::optional<Bytes> reread_files;
    std::optional<Bytes> address_space;
    bool heap_follows_limit = false;
    Bytes shared_peak;  // the most shared memory that the cgroup was itself charged for
};

class StepModel {
public:
    explicit StepModel(const StepStart& start);

    void add(const Observation& observation);

    // What to read next. `so_far` is the sample that is being taken, with the step's reading in it.

    [[nodiscard]] bool step_has_changed(const CgroupSample& so_far) const;
    [[nodiscard]] bool leaves_faults_to_other_steps(const CgroupSample& so_far) const;
    [[nodiscard]] bool tasks_are_due(const CgroupSample& so_far) const;
    [[nodiscard]] bool stepds_are_due(Clock::time_point now) const;

    [[nodiscard]] ScanSchedule::Hints scan_hints() const;

    // Whether page faults will be needed as evidence although the probe is watching.
    [[nodiscard]] bool needs_fault_counts(const CgroupSample& so_far) const;

    // Once this is set, the probe's readings have been disregarded, and so must any later ones be.
    [[nodiscard]] bool probe_was_wrong() const { return probe_was_wrong_; }
    [[nodiscard]] bool probe_was_right() const { return step_.estimator.probe_agrees(); }

    // The figures. Each is missing until its cgroup has been read.

    [[nodiscard]] std::optional<CgroupFigures> task(std::size_t index) const;
    [[nodiscard]] std::optional<CgroupFigures> step() const;
    [[nodiscard]] std::optional<CgroupFigures> job() const;  // without its slurmstepds
    [[nodiscard]] CgroupHistory step_history() const;
    [[nodiscard]] CgroupHistory job_history() const;
    [[nodiscard]] Bytes stepd() const { return stepd_.size(); }

    [[nodiscard]] const MemoryReading& latest_step() const {
        return step_.estimator.latest().memory;
    }
    [[nodiscard]] const MemoryReading& latest_job() const { return job_.estimator.latest().memory; }

    // How much went on in the step between the last two samples.
    [[nodiscard]] Bytes movement() const { return movement_; }
    [[nodiscard]] Clock::time_point tasks_read_at() const { return tasks_read_at_; }

    // Rises whenever a figure may have changed.
    [[nodiscard]] std::uint64_t version() const { return version_; }

private:
    struct Tracked {
        Estimator estimator;
        bool was_read = false;
        bool exits_heard = true;  // since it was last read

        Estimator::Update add(const CgroupSample& sample, const CgroupReading& reading,
                              Estimator::Context context);
        [[nodiscard]] std::optional<CgroupFigures> figures(const ProcessEvidence& processes) const;
    };

    struct History {
        Timeline timeline;
        PeakProcessFinder peak_process;
        CgroupHistory maxima;

        void add(const CgroupReading& reading);
        [[nodiscard]] CgroupHistory with(const std::optional<CgroupFigures>& figures,
                                         const ProcessEvidence& processes) const;
    };

    void take(const CgroupSample& sample);
    void take(const StepdSample& sample);
    void take(const ProcessSample& sample);
    void take(const Ended& ending);
    void take(const TaskMoved& moved);
    void take_job(const CgroupSample& sample, Estimator::StepActivity in_step);
    [[nodiscard]] Estimator::StepActivity step_activity(const CgroupSample& sample) const;
    void for_each_cgroup(void (*visit)(Tracked&));
    [[nodiscard]] ProcessEvidence job_processes() const;
    [[nodiscard]] Bytes change_unseen_by_tasks(const CgroupSample& sample) const;

    NodeTraits node_;
    Sample empty_cgroup_;
    Tracked job_;
    Tracked step_;
    std::vector<std::optional<Tracked>> tasks_;  // missing for those without a cgroup of their own
    Sample first_rest_;                          // of the job, outside this step
    Sample latest_rest_;
    Bytes most_in_rest_;
    History job_history_;
    History step_history_;
    HighWaterMarks marks_;

    StepdShare stepd_;  // at the job's peak
    std::uint32_t stepd_count_ = 0;
    Bytes job_peak_at_stepd_sample_;
    Clock::time_point stepds_due_at_;

    Bytes movement_;
    Bytes change_since_tasks_read_;
    Clock::time_point tasks_read_at_;
    bool probe_was_wrong_ = false;
    std::uint64_t version_ = 0;
};

}  // namespace highwater
