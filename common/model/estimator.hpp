// Turns one cgroup's readings into its need.
#pragma once

#include "common/model/gap.hpp"
#include "common/model/high_water_marks.hpp"

namespace highwater {

// The highest need so far, and its bounds.
struct Peak {
    Moment moment;
    Need need;
};

class Estimator {
public:
    // `first` is where the counters stood when we began: all zero, for a new cgroup.
    Estimator(const Sample& first, const NodeTraits& node);

    // Lazily freed memory that a scan found in use.
    struct Reuse {
        Bytes certain;   // freed before the scan, and so written again
        Bytes doubtful;  // freed within the scan's gap, and so perhaps only after the scan
    };

    // What our step did within a gap of its job's.
    enum class StepActivity {
        idle,  // so whichever step did something accounts for the gap

        // It gave memory back, or took little. The gap's page faults are then another step's, which
        // has its own samples of them, and many are its slurmstepd's. They count only towards the
        // high bound.
        bystander,

        took_memory,
    };

    // What is known about a gap besides the cgroup's own readings.
    struct Context {
        bool exits_heard = false;  // every process that ended in it left an exit record

        StepActivity step_activity = StepActivity::took_memory;  // for a job

        // For a job: our step has no lazily freed memory in doubt. Another step's is for that
        // step to judge, as only it can scan its processes.
        bool step_is_scanned = false;

        // For a job: what the last scan found in our step. The job's own samples cannot tell, as
        // they are read later than the step's, and growth in between would look like reuse.
        std::optional<Reuse> reuse_in_step = std::nullopt;
    };

    struct Update {
        Bytes moved;
        std::optional<Moment> measured_top;  // if the probe saw more than both samples
    };
    Update add(const Sample& sample, const std::optional<ProbeReading>& probe,
               const Context& context);

    // What the page tables showed just now.
    struct Scan {
        Bytes anonymous;  // less what is still lazily freed
        std::optional<Bytes> lazily_freed;
    };
    void note_scan(const Scan& scan) { scan_ = scan; }

    // Whether more has been mapped beside lazily freed memory than any scan has seen.
    [[nodiscard]] bool awaits_scan() const { return unscanned_.has_value(); }

    [[nodiscard]] Reuse reuse_at_last_scan() const { return at_last_scan_; }

    // Processes outlived their last scan, so their marks cannot be relied on.
    void ignore_marks();

    // Whether memory has gone that the probe never saw, or it saw more than was ever charged.
    [[nodiscard]] bool probe_disagrees() const { return probe_disagrees_; }
    void ignore_probe();

    // Whether it has seen enough go for the check to mean something, and passed.
    [[nodiscard]] bool probe_agrees() const { return probe_agrees_; }

    [[nodiscard]] Peak peak(const ProcessEvidence& processes) const;
    [[nodiscard]] MeasuredBy measured_by() const;
    [[nodiscard]] bool missed_by_probe() const { return probed_gaps_ < gaps_; }
    [[nodiscard]] const Sample& latest() const { return latest_; }
    [[nodiscard]] Moment now() const;

private:
    void check_probe(const MemoryReading& now);
    Bytes note_reuse(const MemoryReading& now, const Context& context);
    void note_unscanned(const Measured& measured, Bytes scanned_level);

    NodeTraits node_;
    Sample latest_;

    // Each gap counts towards `sampled_`, and towards one or two of the others.
    Measured sampled_;
    Measured probed_;
    Ceilings with_marks_;
    Ceilings without_marks_;
    Ceilings if_probe_is_wrong_;

    std::uint64_t gaps_ = 0;
    std::uint64_t probed_gaps_ = 0;
    Bytes highest_on_lists_;
    Bytes lazily_freed_;
    Bytes perhaps_freed_late_;  // counted in that, but still anonymous in the latest sample
    bool probe_disagrees_ = false;
    bool probe_agrees_ = false;

    std::optional<Scan> scan_;
    Reuse at_last_scan_;
    Bytes reused_;  // lazily freed, and then found to have been written again

    Bytes scanned_level_;              // the need and the lazily freed memory at the last scan
    std::optional<Moment> unscanned_;  // the highest such sum above that, all taken for need
};

}  // namespace highwater
