// What a step's processes say about the time between samples, where there is no probe.
#pragma once

#include <map>

#include "common/model/observation.hpp"

namespace highwater {

// The most that the processes of a task, or of the whole step, did between any two scans.
struct ProcessEvidence {
    Bytes resident;  // the sum of their peaks, which cannot all have been passed at once
    Bytes orphans;   // the same for processes that may have been any job's
    Bytes unbacked;  // what they wrote to anything but a disk, and so perhaps to tmpfs
    WallTime unbacked_at;
    Bytes address_space;  // of the one that had the most
    std::size_t count = 0;
    std::optional<PeakProcess> largest;  // by its peak, less the files that it was seen to map
    Bytes by_faults;  // the level that their own counts of faults allow for, where those are read
};

// Sorts exit records, which come from the whole node and name no cgroup, by task.
class HighWaterMarks {
public:
    explicit HighWaterMarks(const std::vector<TaskStart>& tasks);

    // Returns false if there are too many to keep until the next scan.
    bool add(const std::vector<ExitRecord>& exits);
    void add(const ProcessSample& scan);

    // Whether a scan should come soon, to make room for more.
    [[nodiscard]] bool exits_pile_up() const;

    // Takes in the exits so far, without waiting for the next scan.
    void update(WallTime now);

    [[nodiscard]] const ProcessEvidence& of_task(std::size_t task) const { return tasks_.at(task); }
    [[nodiscard]] const ProcessEvidence& of_step() const { return step_; }

private:
    struct Member {
        std::size_t task = 0;
        ProcessMarks marks;
    };
    using Members = std::map<pid_t, Member>;

    void update(const Members& living, WallTime now);

    Members roots_;                  // the tasks' first processes
    Members scanned_;                // those that the last scan found
    std::vector<ExitRecord> exits_;  // since then
    std::vector<ProcessEvidence> tasks_;
    ProcessEvidence step_;
};

}  // namespace highwater
