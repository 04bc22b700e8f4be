#include "common/sampler/process_watch.hpp"

#include <algorithm>
#include <cmath>

namespace highwater {
namespace {

// A step that is over sooner than this never starts a helper.
constexpr Milliseconds first_scan = 500ms;

bool differs(Bytes now, Bytes before, std::uint64_t percent) {
    return distance(now, before) > std::max(mib(1), before / 100 * percent);
}

}  // namespace

// Reading PSS holds a job's mmap locks. With a second in hand at the start, half a thousandth of
// the time stays under a thousandth in any job of over 35 minutes.
ProcessWatch::ProcessWatch(std::size_t task_count, bool pss, bool pss_is_need)
    : pss_(pss),
      pss_is_need_(pss_is_need),
      tasks_(task_count),
      pss_budget_(pss_is_need ? 0.01 : 0.0005, 1s) {}

bool ProcessWatch::is_due(Clock::time_point now) const {
    using Duration = Clock::duration;
    const Duration age = requested_at_ - started_;

    // Just under 30 s and 2 s, so that these fall on an idle sample.
    Duration gap = std::clamp<Duration>(age, first_scan, pss_is_need_ ? 1900ms : 29900ms);
    if (moved_ > mib(4)) gap = std::min<Duration>(gap, 1s);
    if (pss_is_need_ && resident_at_pss_ == std::nullopt) gap = 100ms;
    gap = std::max(gap, std::min<Duration>(30s, 100ms * process_count_));
    return now >= std::max(requested_at_ + gap, scan_budget_.affords_at());
}

// PSS is read again only if it may have changed. While memory is still growing, half the budget
// is kept back for the level that it will settle at.
bool ProcessWatch::wants_pss(Clock::time_point now, std::optional<Bytes> need) const {
    if (!pss_ || now < pss_budget_.affords_at()) return false;
    if (!resident_at_pss_ || pss_is_need_) return true;

    const Bytes present = need.value_or(Bytes{});
    const bool grown = (present > need_at_pss_ && differs(present, need_at_pss_, 2)) ||
                       (resident_ > resident_at_pss_ && differs(resident_, *resident_at_pss_, 10));
    const bool settled = !differs(present, need_at_request_, 2);
    return grown && (settled || now >= pss_budget_.affords_at(0.5));
}

void ProcessWatch::note_request(Clock::time_point now, std::optional<Bytes> need, bool pss) {
    requested_at_ = now;
    need_at_request_ = need.value_or(Bytes{});
    pss_requested_ = pss;
    moved_ = {};
}

void ProcessWatch::absorb(ScanReply reply, Clock::time_point now) {
    scan_time_ = reply.other_time;
    scan_budget_.spend(reply.other_time, now);
    pss_budget_.spend(reply.pss_time, now);

    // Such a reading is taken again, but not for ever: some jobs never hold still.
    if (pss_requested_) unsettled_readings_ = reply.sharing_changed ? unsettled_readings_ + 1 : 0;
    if (pss_requested_ && reply.sharing_changed && unsettled_readings_ <= 3) {
        pss_requested_ = false;
        for (TargetScan& target : reply.targets)
            target.totals.pss = target.totals.needed = std::nullopt;
    }

    process_count_ = 0;
    resident_ = {};
    Bytes huge_pages;
    for (const TargetScan& target : reply.targets) {
        process_count_ += target.pids.size();
        resident_ += target.totals.resident;
        huge_pages += target.totals.huge_pages;
        if (target.task >= tasks_.size() || target.pids.empty()) continue;
        Task& task = tasks_[target.task];
        if (task.figures.ended) continue;
        task.figures.pids = target.pids;
        absorb(task, target.totals);
    }
    if (process_count_ == 0) return;
    keep_larger(huge_pages_peak_, {huge_pages});
    if (pss_requested_) absorb_pss(reply);
    if (resident_at_pss_ && !differs(resident_, *resident_at_pss_, 1)) {
        pss_confirmed_at_ = requested_at_;
    }
}

// The counters of a process that init reaps are lost, so the sums can fall: the highest stands.
void ProcessWatch::absorb(Task& task, const ProcessTotals& totals) {
    TaskFigures& figures = task.figures;
    keep_larger(figures.pss_peak, totals.pss);
    if (totals.needed) {
        const Bytes peak = std::max(*totals.needed, figures.need.value_or(Need{}).estimate);
        if (!totals.pss && *totals.needed == peak) figures.pss_peak.reset();
        figures.current_need = totals.needed;
        figures.need = Need{peak, peak, std::nullopt};
    }
    if (!totals.complete) return;

    const IoCounts io = figures.io.value_or(IoCounts{});
    figures.io = {std::max(io.read, totals.io.read), std::max(io.written, totals.io.written)};
    figures.virtual_size = totals.virtual_size;
    keep_larger(figures.virtual_peak, figures.virtual_size);
    keep_larger(figures.major_faults, {totals.major_faults});

    const Microseconds used = totals.cpu.total() - figures.cpu.value_or(CpuTime{}).total();
    if (used >= 0us) figures.cpu = totals.cpu;
    if (totals.frequency == 0) return;
    const double weight = std::max(in_seconds(used), 1e-6);
    task.frequency_by_time += totals.frequency * weight;
    task.time += weight;
    figures.frequency = static_cast<std::uint32_t>(std::lround(task.frequency_by_time / task.time));
}

void ProcessWatch::absorb_pss(const ScanReply& reply) {
    need_at_pss_ = std::max(need_at_pss_, need_at_request_);
    resident_at_pss_ =
        pss_is_need_ ? resident_ : std::max(resident_, resident_at_pss_.value_or(resident_));

    Bytes needed;
    std::optional<Bytes> pss = Bytes{};
    for (const TargetScan& target : reply.targets) {
        needed += target.totals.needed.value_or(Bytes{});
        pss = pss && target.totals.pss ? std::optional(*pss + *target.totals.pss) : std::nullopt;
    }
    if (pss_is_need_) {
        Moment moment{wall_now(), {}};
        moment.held.anonymous = needed;
        timeline_.add(moment);
    }
    if (needed < need_peak_) {
        if (pss_peak_) keep_larger(pss_peak_, pss);
        return;
    }

    // A peak at which some process could not be read is unknown, whatever was read before it.
    need_peak_ = needed;
    pss_peak_ = pss ? std::max(pss_peak_, pss) : std::nullopt;
    largest_ = reply.largest;
}

void ProcessWatch::finish_task(std::size_t index) {
    TaskFigures& figures = tasks_.at(index).figures;
    figures.ended = true;
    figures.pids.clear();
    if (figures.current_need) figures.current_need = Bytes{};
    if (figures.virtual_size) figures.virtual_size = Bytes{};
}

void ProcessWatch::describe(std::size_t index, TaskFigures& figures) const {
    figures = tasks_.at(index).figures;
}

void ProcessWatch::describe(StepRecord& step) const {
    step.usage.pss_peak = pss_peak_;
    step.usage.huge_pages_peak = huge_pages_peak_;
    step.processes = largest_;
    if (!pss_is_need_ || !need_peak_) return;

    step.usage.need = Need{*need_peak_, *need_peak_, std::nullopt};
    step.usage.timeline = timeline_.points();
    step.usage.latest = timeline_.points().back();
}

}  // namespace highwater
