// Samples the command's memory, and joins the readers that a user has to the estimator.
#pragma once

#include "cli/run/gap_evidence.hpp"
#include "cli/run/job_cgroup.hpp"
#include "cli/run/kill_watch.hpp"
#include "cli/run/node_huge_pages.hpp"
#include "cli/run/oom_guard.hpp"
#include "cli/run/outcome.hpp"
#include "cli/run/shared_pages.hpp"
#include "common/model/estimator.hpp"
#include "common/model/peak_process.hpp"
#include "common/model/timeline.hpp"

namespace highwater::run {

class Meter {
public:
    // Takes the first sample, so make it before the command starts.
    explicit Meter(Place place);

    // `pid` is a `highwater run` whose descendants count.
    void add_task(pid_t pid);

    // Samples if anything can have changed, and says when to call again.
    Clock::time_point run_due_work();

    void finish_task(const Outcome& outcome);
    [[nodiscard]] bool saw_a_kill() const { return kills_.any(); }
    [[nodiscard]] const Place& place() const { return place_; }

    // With one step, which is the command.
    [[nodiscard]] Record record() const;

private:
    Sample read_totals(Clock::time_point now);
    NodeHugePages read_node_huge_pages();

    // Returns how much went on since the last one.
    Bytes sample(Clock::time_point now);
    void note_processes(const TreeChanges& changes, std::optional<ProcessSighting> largest);

    Place place_;
    NodeTraits node_;
    ControlFile vmstat_{"/proc/vmstat"};
    std::optional<JobCgroup> cgroup_;
    bool counts_huge_faults_ = false;  // the cgroup does, and promptly, which spares the node's
    NodeHugePages node_huge_pages_;    // just before the latest sample's processes were read
    ProcessTree tree_;
    SharedPages shared_pages_{Clock::now()};
    KillWatch kills_{place_};
    OomGuard oom_guard_{place_};
    std::optional<Clock::time_point> put_off_at_;  // a sample that has been due since then

    Estimator estimator_;
    GapEvidence evidence_{node_};
    Timeline timeline_;
    PeakProcessFinder peak_process_;
    std::optional<ProcessSighting> highest_sighting_;
    Usage facts_;  // those that are sums or maxima
    Bytes sampled_peak_;
    Bytes largest_reaped_;
    Bytes mapped_shared_;   // the most that one process had
    Bytes charged_shared_;  // and that the job's cgroup had
    std::optional<Ending> ending_;
    WallTime started_ = wall_now();
    Clock::time_point began_ = Clock::now();

    Pace pace_;
    Budget budget_;
    Microseconds cpu_time_{};     // ours, at the end of the last call
    Microseconds poll_cost_{};    // of waking to find nothing, on average
    Microseconds sample_cost_{};  // likewise, for a sample
};

}  // namespace highwater::run
