#include "common/model/scan_schedule.hpp"

#include <algorithm>

namespace highwater {
namespace {

// A step that is over sooner than this never starts a helper.
constexpr Milliseconds first_scan = 500ms;

bool differs(Bytes now, Bytes before, std::uint64_t percent) {
    return distance(now, before) > std::max(mib(1), before / 100 * percent);
}

}  // namespace

ScanSchedule::ScanSchedule(const ScanPolicy& policy, bool pss_allowed, Clock::time_point now)
    : policy_(policy),
      pss_allowed_(pss_allowed),
      started_(now),
      pss_budget_(policy.pss_share, 1s) {}

bool ScanSchedule::is_due(Clock::time_point now, const Hints& hints) const {
    using Duration = Clock::duration;
    Duration gap = std::clamp<Duration>(requested_at_ - started_, first_scan, policy_.longest_gap);
    if (moved_ > mib(4) || hints.exits_pile_up || (hints.lazily_freed && wants_pss(now, hints))) {
        gap = std::min<Duration>(gap, 1s);
    }
    if (!resident_at_pss_) gap = std::min<Duration>(gap, policy_.gap_until_first_pss);
    gap = std::max(gap, std::min<Duration>(30s, 100ms * process_count_));
    return now >= std::max(requested_at_ + gap, scan_budget_.affords_at());
}

// PSS is read again only if it may have changed. While memory is still growing, half the budget
// is kept back for the level that it will settle at.
bool ScanSchedule::wants_pss(Clock::time_point now, const Hints& hints) const {
    if (!pss_allowed_ || now < pss_budget_.affords_at()) return false;
    if (!resident_at_pss_ || policy_.always_pss) return true;

    const bool well_off = now >= pss_budget_.affords_at(0.5);
    const bool grown = (hints.need > need_at_pss_ && differs(hints.need, need_at_pss_, 2)) ||
                       (resident_ > resident_at_pss_ && differs(resident_, *resident_at_pss_, 10));
    const bool settled = !differs(hints.need, need_at_request_, 2);
    return (grown && (settled || well_off)) || (hints.lazily_freed && well_off);
}

void ScanSchedule::note_request(Clock::time_point now, const Hints& hints, bool pss) {
    requested_at_ = now;
    need_at_request_ = hints.need;
    pss_requested_ = pss;
    moved_ = {};
}

bool ScanSchedule::note_reply(const ScanReply& reply, Clock::time_point now) {
    scan_time_ = reply.other_time;
    scan_budget_.spend(reply.other_time, now);
    pss_budget_.spend(reply.pss_time, now);

    // PSS that was read while sharing changed is read again, but not for ever: some jobs never
    // hold still.
    if (pss_requested_) unsettled_readings_ = reply.sharing_changed ? unsettled_readings_ + 1 : 0;
    const bool pss = pss_requested_ && (!reply.sharing_changed || unsettled_readings_ > 3);

    process_count_ = 0;
    resident_ = {};
    for (const TargetScan& target : reply.targets) {
        process_count_ += target.pids.size();
        resident_ += target.totals.resident;
    }
    if (process_count_ == 0) return false;

    if (pss) {
        keep_larger(need_at_pss_, need_at_request_);
        if (policy_.always_pss || resident_ > resident_at_pss_) resident_at_pss_ = resident_;
    }
    if (resident_at_pss_ && !differs(resident_, *resident_at_pss_, 1)) {
        pss_confirmed_at_ = requested_at_;
    }
    return pss;
}

}  // namespace highwater
