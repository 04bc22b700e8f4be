#include "cli/run/gap_evidence.hpp"

#include <algorithm>

namespace highwater::run {
namespace {

// At most. The node's count is read where the cgroup's is missing or late. Where neither is known,
// any fault may have been a huge one.
std::uint64_t huge_faults_between(const Sample& start, const Sample& end, Bytes fault_lag) {
    const auto at_most = [](const auto& from, const auto& to, std::uint64_t late) {
        return from && to ? rise(*from, *to) + late : std::numeric_limits<std::uint64_t>::max();
    };
    const std::uint64_t late = fault_lag.count / huge_pages(1).count;
    return std::min(at_most(start.memory.huge_faults, end.memory.huge_faults, late),
                    at_most(start.node_huge_faults.before, end.node_huge_faults.after, 0));
}

Bytes most_allocated(std::uint64_t faults, std::uint64_t most_huge, const NodeTraits& node) {
    const std::uint64_t huge = std::min(faults, most_huge);
    return huge_pages(huge) + node.largest_fault * (faults - huge);
}

// A process that is still exiting may not have let go of its pages, and a new one may have
// inherited them.
bool ended_pages_are_gone(const ProcessTree& tree, const TreeChanges& changes) {
    return !changes.started_any &&
           std::ranges::all_of(tree.processes(), [](const Process& process) {
               return process.ours || process.pid == getpid() || process.now.has_memory;
           });
}

// It was born with most of its memory, which is still its parent's too.
bool is_new_fork(const Process& process) {
    return !process.before.has_memory && process.now.only_forked;
}

// Our own helper ends along with the command, and none of the command's faults are its.
Bytes smallest_ended(const TreeChanges& changes) {
    Bytes smallest = Bytes::max();
    for (const auto& ended : changes.ended) {
        if (!ended.ours) smallest = std::min(smallest, ended.last.resident());
    }
    return smallest == Bytes::max() ? Bytes{} : smallest;
}

}  // namespace

std::optional<ProcessSighting> GapEvidence::add(const Sample& start, const Sample& end,
                                                const ProcessTree& tree, const TreeChanges& changes,
                                                std::optional<std::uint64_t> huge_unmapped) {
    const std::uint64_t most_huge = huge_faults_between(start, end, node_.fault_lag);
    const auto faulted = [&](std::uint64_t faults) {
        return most_allocated(faults, most_huge, node_);
    };

    // A spike is what a process held above both samples. A mark that rose proves one. Below an
    // earlier mark, faults only allow for one, since they may have reused the same few pages.
    Bytes proven_spikes;
    Bytes largest_allowed_spike;
    Bytes all_rises;
    PeakProcess largest;
    for (const Process& process : tree.processes()) {
        const ProcessReading& before = process.before;
        const ProcessReading& now = process.now;
        if (!now.has_memory) continue;
        const bool proven = now.peak > before.peak;
        Bytes top = now.peak - std::max(before.files + before.shared, now.files + now.shared);
        if (!proven) {
            top = std::min(top, before.anonymous + faulted(rise(before.faults, now.faults)));
        }
        const Bytes spike = top - std::max(before.anonymous, now.anonymous);
        if (proven) proven_spikes += spike;
        if (!proven) keep_larger(largest_allowed_spike, spike);

        all_rises += is_new_fork(process) ? spike : std::max(top, now.anonymous) - before.anonymous;
        const Bytes size = now.anonymous + now.shared + (proven ? top - now.anonymous : Bytes{});
        if (!process.ours && size > largest.size) largest = {process.pid, now.name, {}, size};
    }

    const Breakdown& before = start.memory.held;
    const Breakdown& after = end.memory.held;
    const Bytes sampled = std::max(before.need(), after.need());
    const Bytes most_at_start = before.need() + late_growth_;
    const Bytes at_start = most_at_start - in_transit_;
    note_unowned(after, tree);
    note_late_growth(end.memory, tree);
    const Bytes under_spikes = std::max(at_start, after.need() + late_growth_ - in_transit_);
    const Bytes certain = std::max(sampled, under_spikes + proven_spikes);
    const Bytes likely = std::max(certain, under_spikes + proven_spikes + largest_allowed_spike);
    const Bytes unseen = faulted(changes.unseen_faults);
    keep_larger(processes_, tree.processes().size());
    keep_larger(sampled_, sampled);
    keep_larger(not_anonymous_, std::max(before.need() - before.anonymous,  //
                                         after.need() - after.anonymous));
    keep_larger(certain_, certain);
    keep_larger(by_faults_, most_at_start + faulted(changes.faults));
    keep_larger(possible_, std::max({likely, sampled + proven_spikes + largest_allowed_spike,
                                     most_at_start + all_rises + unseen}));
    if (likely > likely_) std::tie(likely_, likely_at_) = std::pair(likely, end.wall);
    if (const Bytes level = before.need() + changes.unbacked; level > with_tmpfs_) {
        std::tie(with_tmpfs_, with_tmpfs_at_) = std::pair(level, end.wall);
    }

    // Huge pages that are still mapped are not those of a process that has gone.
    Bytes by_ended = unseen;
    if (huge_unmapped && ended_pages_are_gone(tree, changes)) {
        by_ended = std::min(unseen, most_allocated(changes.unseen_faults, *huge_unmapped, node_));
    }
    add_ending({end.wall, at_start + proven_spikes, by_ended, smallest_ended(changes)});

    if (largest.pid == 0) return std::nullopt;
    return ProcessSighting{std::move(largest), proven_spikes > Bytes{} ? certain : after.need()};
}

// The cgroup and its processes are not read at one instant, and a process stops showing its pages
// before they are freed. So a sample can hold memory that was already on its way out. A spike does
// not come on top of that: it may be the same memory, or the next program's. What has been in no
// process for three samples is taken to stay.
void GapEvidence::note_unowned(const Breakdown& held, const ProcessTree& tree) {
    Bytes unowned = held.anonymous;
    for (const Process& process : tree.processes()) unowned = unowned - process.now.anonymous;
    in_transit_ = unowned - std::min(unowned_[0], unowned_[1]);
    unowned_ = {unowned_[1], unowned};
}

// The processes are read after the cgroup, and milliseconds after if we lose the CPU in between.
// What they gain meanwhile is not in the sample, nor in a spike, which starts from their sizes.
void GapEvidence::note_late_growth(const MemoryReading& memory, const ProcessTree& tree) {
    Bytes shown;
    Bytes growth;
    for (const Process& process : tree.processes()) {
        shown += process.now.anonymous;
        (is_new_fork(process) ? counted_twice_ : growth) +=
            process.now.anonymous - process.before.anonymous;
    }
    const Bytes beyond = shown - memory.held.anonymous - memory.lazily_freed;
    late_growth_ = std::min(beyond - counted_twice_, growth);
    counted_twice_ = beyond - late_growth_;
}

// Whether it gives at least as high a level, whatever wait() will say.
bool GapEvidence::UnseenExit::covers(const UnseenExit& other) const {
    return level + faulted >= other.level + other.faulted &&
           level + other.resident >= other.level + resident;
}

void GapEvidence::add_ending(const UnseenExit& ending) {
    const auto covers_it = [&](const UnseenExit& kept) { return kept.covers(ending); };
    if (ending.level + ending.faulted <= likely_ || std::ranges::any_of(endings_, covers_it))
        return;
    std::erase_if(endings_, [&](const UnseenExit& kept) {
        return ending.covers(kept) || kept.level + kept.faulted <= likely_;
    });
    endings_.push_back(ending);
}

GapEvidence::Summary GapEvidence::summary(Bytes largest_reaped) const {
    Bytes level = likely_;
    WallTime time = likely_at_;
    for (const UnseenExit& ending : endings_) {
        const Bytes top = ending.level + std::min(ending.faulted, largest_reaped - ending.resident);
        if (top > level) std::tie(level, time) = std::pair(top, ending.time);
    }

    // The estimator adds the first to the most that was not anonymous, the second to the first,
    // and the third to the highest sample.
    ProcessEvidence evidence;
    evidence.count = processes_;
    evidence.resident = level - not_anonymous_;
    evidence.orphans = possible_ - level;
    evidence.unbacked = with_tmpfs_ - sampled_;
    evidence.unbacked_at = with_tmpfs_at_;
    evidence.by_faults = by_faults_;
    evidence.largest = PeakProcess{0, {}, {}, certain_};
    return {evidence, time};
}

}  // namespace highwater::run
