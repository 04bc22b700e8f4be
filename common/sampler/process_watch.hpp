// What only /proc can tell about a step's processes: when to ask the helper, and what it found.
#pragma once

#include "common/model/pace.hpp"
#include "common/model/timeline.hpp"
#include "common/record/record.hpp"
#include "common/sampler/protocol.hpp"
#include "common/sampler/snapshot.hpp"

namespace highwater {

class ProcessWatch {
public:
    // With `pss_is_need`, there is no memory cgroup and PSS is all there is to go by.
    ProcessWatch(std::size_t task_count, bool pss, bool pss_is_need);

    [[nodiscard]] bool is_due(Clock::time_point now) const;

    // Judged by the last one. With thousands of processes, no reader could wait for a scan.
    [[nodiscard]] bool scan_takes_under(Clock::duration time) const { return scan_time_ < time; }

    // Memory that moves makes the next scan come sooner.
    void note_movement(Bytes moved) { moved_ += moved; }

    // `need` is the step's need at present, if a cgroup tells it.
    [[nodiscard]] bool wants_pss(Clock::time_point now, std::optional<Bytes> need) const;

    void note_request(Clock::time_point now, std::optional<Bytes> need, bool pss);
    void absorb(ScanReply reply, Clock::time_point now);

    // A task that has ended has no processes, and holds nothing through them.
    void finish_task(std::size_t index);

    // Fills in everything, also what a task's own cgroup would tell better.
    void describe(std::size_t index, TaskFigures& figures) const;
    void describe(StepRecord& step) const;

    [[nodiscard]] std::optional<Bytes> sampled_need() const { return need_peak_; }
    [[nodiscard]] Clock::time_point pss_confirmed_at() const { return pss_confirmed_at_; }

private:
    struct Task {
        TaskFigures figures;
        double frequency_by_time = 0;
        double time = 0;
    };

    static void absorb(Task& task, const ProcessTotals& totals);
    void absorb_pss(const ScanReply& reply);

    bool pss_;
    bool pss_is_need_;
    std::vector<Task> tasks_;

    Clock::time_point started_ = Clock::now();
    Clock::time_point requested_at_ = started_;
    Bytes moved_;
    std::size_t process_count_ = 0;
    Microseconds scan_time_{};
    Budget scan_budget_{0.002, 1s};
    Budget pss_budget_;

    bool pss_requested_ = false;
    int unsettled_readings_ = 0;
    Bytes need_at_request_;
    Bytes need_at_pss_;
    Bytes resident_;
    std::optional<Bytes> resident_at_pss_;
    Clock::time_point pss_confirmed_at_;

    std::optional<Bytes> pss_peak_;
    std::optional<Bytes> need_peak_;
    std::optional<Bytes> huge_pages_peak_;
    std::vector<ProcessRecord> largest_;
    Timeline timeline_;
};

}  // namespace highwater
