// When a step's processes are scanned, and when a scan also reads their PSS.
#pragma once

#include "common/model/pace.hpp"
#include "common/model/scan.hpp"

namespace highwater {

struct ScanPolicy {
    Milliseconds longest_gap;  // just under a multiple of 2 s, so that it ends on an idle sample
    Milliseconds gap_until_first_pss;
    double pss_share = 0;  // of the time, for which the job's mmap locks may be held
    bool always_pss = false;

    // With a memory cgroup, scans are as seldom as Slurm's own polls. The share has a second of
    // savings on top, so that in all it stays under 0.1% of any job of over 35 minutes.
    static constexpr ScanPolicy beside_cgroups() { return {29900ms, 29900ms, 0.0005, false}; }

    // Without one, PSS is all there is to go by.
    static constexpr ScanPolicy only_source() { return {1900ms, 100ms, 0.01, true}; }
};

class ScanSchedule {
public:
    // What a cgroup tells of the step at present.
    struct Hints {
        Bytes need;
        bool lazily_freed = false;  // only the page tables tell whether that has been used again
        bool exits_pile_up = false;
    };

    ScanSchedule(const ScanPolicy& policy, bool pss_allowed, Clock::time_point now);

    [[nodiscard]] bool is_due(Clock::time_point now, const Hints& hints) const;
    [[nodiscard]] bool wants_pss(Clock::time_point now, const Hints& hints) const;

    // Whether to scan for a reader that can wait this long. With thousands of processes no scan
    // is quick enough, but without cgroups one that comes late is still the only news.
    [[nodiscard]] bool is_worth_asking(Clock::duration time) const {
        return time > (policy_.always_pss ? 0us : scan_time_);
    }

    // Memory that moves makes the next scan come sooner.
    void note_movement(Bytes moved) { moved_ += moved; }
    void note_request(Clock::time_point now, const Hints& hints, bool pss);

    // Returns whether the reply has PSS that can be used.
    bool note_reply(const ScanReply& reply, Clock::time_point now);

    // The last time at which the resident size was still what it had been when PSS was read.
    [[nodiscard]] Clock::time_point pss_confirmed_at() const { return pss_confirmed_at_; }

private:
    ScanPolicy policy_;
    bool pss_allowed_;
    Clock::time_point started_;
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
};

}  // namespace highwater
