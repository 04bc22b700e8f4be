// What scans of /proc add up to, for each task and for the whole step.
#pragma once

#include "common/model/figures.hpp"
#include "common/model/scan.hpp"

namespace highwater {

struct ProcessPeaks {
    std::optional<Bytes> pss;
    std::optional<Bytes> needed;  // by PSS
    std::optional<Bytes> huge_pages;
    std::optional<Bytes> mapped_files;
    std::optional<Bytes> locked_files;
    std::optional<Bytes> mapped_shared;  // whichever cgroup was charged for it
    std::optional<Bytes> address_space;
    bool heap_follows_limit = false;
    std::vector<ProcessRecord> largest;  // when `needed` was at its peak
};

class ProcessModel {
public:
    explicit ProcessModel(std::size_t task_count) : tasks_(task_count) {}

    // Returns what the step needs at present by its PSS, if the reply has that.
    std::optional<Bytes> add(const ScanReply& reply, bool with_pss);

    // A task that has ended has no processes, and holds nothing through them.
    void finish_task(std::size_t index);

    // Every figure is filled in, also those that a task's own cgroup would tell better.
    [[nodiscard]] const TaskFigures& task(std::size_t index) const {
        return tasks_.at(index).figures;
    }
    [[nodiscard]] const ProcessPeaks& step() const { return peaks_; }

private:
    struct Task {
        TaskFigures figures;
        double frequency_by_time = 0;
        double time = 0;

        void add_counters(const ProcessTotals& totals);
        void add_pss(const ProcessTotals& totals);
    };

    Bytes add_pss(const ScanReply& reply);

    std::vector<Task> tasks_;
    ProcessPeaks peaks_;
};

}  // namespace highwater
