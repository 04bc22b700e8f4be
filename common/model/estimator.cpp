#include "common/model/estimator.hpp"

#include <algorithm>
#include <utility>

namespace highwater {
namespace {

void keep_highest(Measured& kept, const Measured& other) {
    if (other.top.held.need() > kept.top.held.need()) kept.top = other.top;
    keep_larger(kept.low, other.low);
    keep_larger(kept.high, other.high);
}

// The moment at which anonymous memory rose from `base` until `need` was held.
Moment grown_to(Moment base, Bytes need) {
    base.held.anonymous += need - base.held.need();
    return base;
}

// The moment, had so much of its cache been lazily freed memory that was written again.
Moment reusing(Moment moment, Bytes reused) {
    moment.held.anonymous += reused;
    moment.held.cache = moment.held.cache - reused;
    return moment;
}

// The same, as far as the high bound leaves room.
Measured with_reuse(Measured measured, Bytes reused) {
    const Bytes room = measured.high - measured.top.held.need();
    measured.top = reusing(measured.top, std::min(reused, room));
    return measured;
}

bool is_above(Bytes level, Bytes other) { return level > other && !same_level(level, other); }

// All that the peak counter leaves room for. Nothing, on a kernel that has no such counter.
Bytes by_peak_counter(const Ceilings& ceilings) {
    return ceilings.by_peak == Bytes::max() ? Bytes{} : ceilings.by_peak;
}

// Where only the cgroup's counters are known. It leans high: all its faults are taken for one
// spike.
Measured infer(const Ceilings& ceilings) {
    return {grown_to(ceilings.base, ceilings.beside_cache),
            {},
            std::max(ceilings.with_lazily_freed, by_peak_counter(ceilings))};
}

// The processes' marks tell one spike from the same memory used many times. `seen` is the highest
// moment that was actually measured.
Measured infer(const Ceilings& ceilings, const ProcessEvidence& processes, const Moment& seen,
               const NodeTraits& node) {
    // need <= the sum of the processes' peaks + what is in none of them.
    const Bytes by_marks = processes.resident + ceilings.outside_processes;

    // need >= the largest process's peak, as far as faults bear out that it was no mapped file.
    // This finds a spike even where a file was deleted to make room for it.
    const Bytes largest = processes.largest.value_or(PeakProcess{}).size;
    Bytes anonymous =
        std::max(std::min(ceilings.beside_cache, by_marks), std::min(ceilings.by_faults, largest));

    // Where the cgroup counts faults late, the processes' own counts bear out the top of a spike.
    if (node.fault_lag > Bytes{}) {
        keep_larger(anonymous, std::min({by_marks, processes.by_faults, ceilings.with_lazily_freed,
                                         ceilings.by_peak}));
    }
    Moment top = grown_to(ceilings.base, anonymous);

    // A tmpfs file that comes and goes causes no fault. Whatever was written to no disk is taken
    // for one, as far as the peak counter leaves room.
    const Bytes with_tmpfs =
        std::min(ceilings.above_all_cache, seen.held.need() + processes.unbacked);
    if (with_tmpfs > std::max(top.held.need(), seen.held.need())) {
        top = {processes.unbacked_at, seen.held};
        top.held.shared += with_tmpfs - seen.held.need();
    }

    // need <= the most anonymous memory + all such writes, if the peak counter leaves room.
    const Bytes most_anonymous = std::min(
        ceilings.with_lazily_freed, by_marks + processes.orphans + node.rss_lag * processes.count);
    const Bytes most = std::max(most_anonymous, seen.held.need()) + processes.unbacked;

    // fallocate takes memory with no fault and no write, and exec resets a process's mark. So only
    // the peak counter can rule out a peak that the marks do not show.
    return {
        top,
        {},
        std::max({most_anonymous, std::min(ceilings.by_peak, most), by_peak_counter(ceilings)})};
}

}  // namespace

Estimator::Estimator(const Sample& first, const NodeTraits& node)
    : node_(node), latest_(first), sampled_(Gap(first, first, node).at_samples()) {}

Estimator::Update Estimator::add(const Sample& sample, const std::optional<ProbeReading>& probe,
                                 const Context& context) {
    const Gap gap(latest_, sample, node_);
    const Bytes scanned_before = scanned_level_;
    const Bytes doubtful = note_reuse(sample.memory, context);
    const Bytes scanned_level =
        doubtful > Bytes{} ? scanned_level_ : std::max(scanned_before, scanned_level_);

    const Measured seen = with_reuse(gap.at_samples(), reused_);
    keep_highest(sampled_, seen);

    // Whether it was freed before the scan or after, it was needed at the scan.
    keep_highest(sampled_, with_reuse(seen, doubtful));
    note_unscanned(seen, scanned_level);

    // No scan can see a spike that is over, so lazily freed memory counts as reused during one.
    const Bytes lazy_before = latest_.memory.lazily_freed;
    const bool spiked =
        is_above(gap.all_growth() + lazy_before, std::max(seen.mapped, scanned_level));
    Ceilings ceilings = gap.ceilings(spiked ? lazy_before : reused_);
    if (context.step_activity == StepActivity::idle) ceilings = {};
    if (context.step_activity == StepActivity::bystander) {
        ceilings.by_faults = ceilings.beside_cache = {};
    }
    Update update{gap.movement(), std::nullopt};

    const Bytes freed_late = std::exchange(perhaps_freed_late_, {});
    if (probe && probe->peaks) {
        const Bytes lazily_freed = probe->lazily_freed - lazily_freed_;
        Measured top = with_reuse(gap.by_probe(*probe->peaks, lazily_freed + freed_late), reused_);

        // The probe is read after memory.stat, so some of that may belong to the next gap.
        perhaps_freed_late_ = std::min(lazily_freed, sample.memory.held.anonymous);

        // A large folio can be locked and yet stay on the file lists, until reclaim comes to it.
        const Breakdown& held = top.top.held;
        top.high += std::min(probe->locked_files - held.locked, held.cache);
        keep_highest(probed_, top);
        note_unscanned(top, scanned_level);
        if (top.top.held.need() > seen.top.held.need() + node_.noise) update.measured_top = top.top;
        lazily_freed_ = probe->lazily_freed;
    }

    if (context.step_is_scanned) unscanned_.reset();

    ++gaps_;
    if (probe && probe->attached) {
        // What the probe had seen by the last sample must be within this one's peak counter.
        const MemoryReading& now = sample.memory;
        if (now.peak && highest_on_lists_ > *now.peak + *now.peak / 8 + mib(16) + node_.noise) {
            probe_disagrees_ = true;
        }
        if (probe->peaks) keep_larger(highest_on_lists_, probe->peaks->held - probe->peaks->swap);
        if (probed_gaps_++ > 0) check_probe(now);
        if_probe_is_wrong_.extend(ceilings);
    } else {
        (context.exits_heard ? with_marks_ : without_marks_).extend(ceilings);
    }

    reused_ = std::min(reused_, sample.memory.lazily_freed);
    latest_ = sample;
    return update;
}

// Anonymous memory is given back only by the job's own processes, so if half of it has gone, the
// probe must have seen at least as much as the last sample did.
void Estimator::check_probe(const MemoryReading& now) {
    const Bytes before = latest_.memory.held.anonymous;
    const Bytes missed = before - highest_on_lists_;
    const bool fell = now.held.anonymous + now.held.swap < before / 2;
    const Bytes allowed = before / 8 + mib(16) + node_.noise;
    if (fell && before > allowed) (missed > allowed ? probe_disagrees_ : probe_agrees_) = true;
}

// The scan was taken between these two samples. Anonymous PSS beyond both of them is MADV_FREE
// memory that was written again, or that had not been freed yet. Returns the part that may be
// either, which is left for the next scan to judge.
Bytes Estimator::note_reuse(const MemoryReading& now, const Context& context) {
    const auto scan = std::exchange(scan_, std::nullopt);
    if (!scan) return {};
    const MemoryReading& before = latest_.memory;
    const Bytes found =
        std::min(scan->anonymous - std::max(before.held.anonymous, now.held.anonymous),
                 std::max(before.lazily_freed, now.lazily_freed));

    // It says nothing of memory that was mapped after it, or unmapped before it.
    const auto mapped = [&](const MemoryReading& at) {
        const Bytes grown_since = at.held.anonymous - scan->anonymous;
        const Bytes met =
            scan->anonymous - at.held.anonymous + scan->lazily_freed.value_or(at.lazily_freed);
        return at.held.need() + std::min(at.lazily_freed, met) - grown_since;
    };
    const Bytes level = std::max(mapped(before), mapped(now));

    // Too little to call for another scan is taken for reused.
    Bytes doubtful = std::min(found, now.lazily_freed - before.lazily_freed);
    if (same_level(level, level - doubtful)) doubtful = {};

    at_last_scan_ = context.reuse_in_step.value_or(Reuse{found - doubtful, doubtful});
    reused_ = at_last_scan_.certain;
    scanned_level_ = level - at_last_scan_.doubtful;
    if (unscanned_ && !is_above(unscanned_->held.need(), scanned_level_)) unscanned_.reset();
    return at_last_scan_.doubtful;
}

// An allocator uses the pages that it has lazily freed before it maps more. So when more is mapped
// than the last scan saw, they are taken for need, until a scan at that level says otherwise.
void Estimator::note_unscanned(const Measured& measured, Bytes scanned_level) {
    const Bytes lazily_freed = measured.mapped - measured.top.held.need();
    if (lazily_freed <= node_.margin() || !is_above(measured.mapped, scanned_level)) return;
    if (!unscanned_ || measured.mapped > unscanned_->held.need()) {
        unscanned_ = reusing(measured.top, lazily_freed);
    }
}

void Estimator::ignore_marks() { without_marks_.extend(std::exchange(with_marks_, {})); }

void Estimator::ignore_probe() {
    without_marks_.extend(std::exchange(if_probe_is_wrong_, {}));
    probed_ = {};
    unscanned_.reset();
    probed_gaps_ = 0;
    highest_on_lists_ = {};
    probe_disagrees_ = probe_agrees_ = false;
}

Peak Estimator::peak(const ProcessEvidence& processes) const {
    Measured all = sampled_;
    keep_highest(all, probed_);
    if (unscanned_) keep_highest(all, {*unscanned_, {}, {}});
    keep_highest(all, infer(with_marks_, processes, all.top, node_));
    keep_highest(all, infer(without_marks_));

    const Bytes estimate = all.top.held.need();
    return {all.top, {estimate, std::min(all.low, estimate), std::max(all.high, estimate)}};
}

MeasuredBy Estimator::measured_by() const {
    return gaps_ > 0 && !missed_by_probe() ? MeasuredBy::probe : MeasuredBy::samples;
}

Moment Estimator::now() const {
    // An exiting process's pages are unmapped a moment before they are freed, and meanwhile look
    // like the freed parts of huge pages. None of this is page cache to the job's owner.
    Breakdown held = latest_.memory.held;
    held.cache = held.cache - latest_.memory.unmapped_anonymous();
    return reusing({latest_.wall, held}, std::min(reused_, latest_.memory.lazily_freed));
}

}  // namespace highwater
