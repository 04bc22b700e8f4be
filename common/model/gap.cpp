#include "common/model/gap.hpp"

#include <algorithm>

namespace highwater {

void Ceilings::extend(const Ceilings& other) {
    if (other.by_faults > by_faults) base = other.base;
    keep_larger(by_faults, other.by_faults);
    keep_larger(with_lazily_freed, other.with_lazily_freed);
    keep_larger(beside_cache, other.beside_cache);
    keep_larger(by_peak, other.by_peak);
    keep_larger(above_all_cache, other.above_all_cache);
    keep_larger(outside_processes, other.outside_processes);
}

Gap::Gap(const Sample& start, const Sample& end, const NodeTraits& node)
    : start_(start), end_(end), node_(node) {}

Moment Gap::higher_sample() const {
    const Sample& higher = before_.held.need() > after_.held.need() ? start_ : end_;
    return {higher.wall, higher.memory.held};
}

Measured Gap::at_samples() const {
    // need >= sample - kernel memory that may be cache, which v1 does not tell apart.
    const auto at_least = [](const MemoryReading& at) {
        return at.held.need() - at.kernel_maybe_cache;
    };

    // need <= sample + cache that may be kernel memory + lazily freed pages, since writing to one
    // of those makes it needed again without a fault or any other trace.
    const auto at_most = [](const MemoryReading& at) {
        return at.held.need() + at.cache_maybe_kernel + at.lazily_freed;
    };
    return {higher_sample(), std::max(at_least(before_), at_least(after_)),
            std::max(at_most(before_), at_most(after_)), after_.held.need() + after_.lazily_freed};
}

Measured Gap::by_probe(const ProbePeaks& peaks, Bytes lazily_freed) const {
    // mapped memory <= what was mapped at the start + all growth since.
    const Bytes most_mapped = std::max(all_growth() + before_.lazily_freed, peaks.process);

    // The lists hold a partly freed huge page whole. If the last sample saw such pages, then what
    // the lists show beyond `most_mapped` is those pages still.
    const Bytes unmapped_huge = std::min(before_.unmapped_huge, peaks.held - most_mapped);

    // The probe counts a page in the swap cache twice: on a list, and as swap.
    const Bytes swap = peaks.swap - std::max(before_.swap_cache, after_.swap_cache);
    const Bytes lists = peaks.held - peaks.swap - unmapped_huge;

    // The probe does not tell anonymous memory from tmpfs, but only the first needs faults.
    Moment top = higher_sample();
    Breakdown& held = top.held;
    top.time = end_.wall - std::chrono::floor<Milliseconds>(end_.time - peaks.time);
    held.locked = std::min(std::max(held.locked, peaks.unevictable - peaks.process), lists);
    held.shared = std::min(held.shared, lists - held.locked);
    const Bytes rest = lists - held.locked - held.shared;
    held.anonymous = std::min(
        rest, std::max(after_.held.anonymous, before_.held.anonymous + faulted() + node_.noise));
    held.shared += rest - held.anonymous;
    held.kernel = kernel_at(peaks, lists + unmapped_huge);
    held.swap = swap;
    held.cache = peaks.cache;

    // need >= one process's memory, as far as the lists bear it out. The lists alone prove less,
    // because a huge page can have been partly freed since the last sample.
    const Bytes low = std::min(lists, peaks.process);

    // need <= the top + every lazily freed page, if that much was ever mapped and charged at once.
    const Bytes with_lazily_freed = std::min({held.need() + before_.lazily_freed + lazily_freed,
                                              most_mapped + node_.fault_lag, peaks.charged + swap});

    // need <= all that was not cache, which covers kernel memory that no sample saw.
    const Bytes uncached = peaks.uncached + swap - unmapped_huge -
                           std::max(before_.reclaimable_slab, after_.reclaimable_slab) -
                           std::max(before_.zswap, after_.zswap);
    return {top, low, std::max({held.need(), with_lazily_freed, uncached}),
            std::min(with_lazily_freed, mapped_at(peaks))};
}

// To the probe, lazily freed pages look like cache. They are what the samples' files leave over.
Bytes Gap::mapped_at(const ProbePeaks& peaks) const {
    const auto files = [](const MemoryReading& at) {
        return at.held.cache - at.lazily_freed - at.unmapped_anonymous();
    };
    const Bytes cache = std::max(files(before_) - evicted(), files(after_));
    return std::max(peaks.process, peaks.charged + peaks.swap - cache);
}

// The kernel memory that was needed at the probe's peak, when its lists held `lists`.
Bytes Gap::kernel_at(const ProbePeaks& peaks, Bytes lists) const {
    const auto [least, most] = std::minmax(before_.held.kernel, after_.held.kernel);
    const Bytes off_lists =
        peaks.uncached - lists - std::max(before_.reclaimable_slab, after_.reclaimable_slab);

    // Reclaim takes up to 16 MiB of cache off the lists at a time. More than that is kernel memory
    // which came and went within the gap, such as the contents of pipes. zswap's compressed pages
    // are off the lists too, but they count as swap already, and are never larger than that.
    const Bytes beside_zswap = off_lists - peaks.swap;
    const Bytes cache = std::max({before_.held.cache, after_.held.cache, peaks.cache});
    if (beside_zswap > most + std::min(mib(16), cache) + node_.margin()) return beside_zswap;

    // Each page that is mapped takes eight bytes of page table.
    const Bytes page_tables = (lists - higher_sample().held.need()) / (pages(1).count / 8);
    return std::clamp(off_lists, least, most + page_tables);
}

Ceilings Gap::ceilings(Bytes reused) const {
    const std::optional<Bytes> total = highest_total();

    // need <= the highest total - the cache at that moment.
    const auto below_peak = [&](Bytes cache) { return total ? *total - cache : Bytes::max(); };

    // Cache falls only by eviction or by deleting files. Unless a file was deleted and as much
    // written anew, it never fell below this.
    const Bytes cache_that_stayed =
        std::min(after_.held.cache, before_.held.cache - evicted()) - reused;

    // need <= the need at the start + all growth since, as anonymous memory grows only by faults.
    Ceilings ceilings;
    const Bytes uncounted = node_.huge_shared ? huge_pages(faults()) : Bytes{};
    ceilings.by_faults = std::min(all_growth() + uncounted + reused, below_peak({}));
    ceilings.with_lazily_freed =
        std::min(all_growth() + uncounted + node_.fault_lag + before_.lazily_freed, below_peak({}));
    ceilings.beside_cache =
        std::min(all_growth() + reused - faulted_on_files(), below_peak(cache_that_stayed));
    ceilings.by_peak = below_peak(cache_that_stayed);
    ceilings.above_all_cache =
        total.value_or(Bytes{}) - std::max(before_.held.cache, after_.held.cache);
    ceilings.outside_processes = std::max(before_.held.need() - before_.held.anonymous,
                                          after_.held.need() - after_.held.anonymous);
    ceilings.base = higher_sample();
    return ceilings;
}

Bytes Gap::all_growth() const { return before_.held.need() + faulted() + grown_without_faults(); }

Bytes Gap::movement() const {
    // Where huge page faults are not counted, the pace takes every fault for a small one.
    const Bytes by_faults = pages(faults()) + huge_pages(huge_faults().value_or(0));
    return std::max(by_faults - faulted_on_files(), after_.held.need() - before_.held.need()) +
           distance(before_.held.cache, after_.held.cache) / 4;
}

// A major fault reads a page back from a file or from swap, and adds nothing to the need.
std::uint64_t Gap::faults() const {
    return rise(rise(before_.major_faults, after_.major_faults),
                rise(before_.faults, after_.faults));
}

// At most so many of the faults took a huge page. Other jobs can raise this, but never lower it.
std::optional<std::uint64_t> Gap::huge_faults() const {
    const auto& from = after_.huge_faults ? before_.huge_faults : start_.node_huge_faults.before;
    const auto& to = after_.huge_faults ? after_.huge_faults : end_.node_huge_faults.after;
    return from && to ? std::optional(std::min(faults(), rise(*from, *to))) : std::nullopt;
}

// The most that the faults can have allocated. Many allocate nothing.
Bytes Gap::faulted() const {
    const std::uint64_t huge = huge_faults().value_or(faults());
    return huge_pages(huge) + node_.largest_fault * (faults() - huge);
}

// The part of faulted() that went to mapping files. One fault maps the 64 KiB around it.
Bytes Gap::faulted_on_files() const {
    const Bytes files = after_.mapped - before_.mapped - (after_.held.shared - before_.held.shared);
    return node_.largest_fault * (files.count / std::max(kib(64), pages(1)).count);
}

Bytes Gap::grown_without_faults() const {
    const Breakdown& from = before_.held;
    const Breakdown& to = after_.held;
    const Bytes written_to_tmpfs = to.shared - from.shared - (after_.mapped - before_.mapped);

    // memory.stat lags the charge by up to a batch for each CPU.
    const Bytes not_yet_itemised = after_.charged - (to.need() - to.swap) - to.cache - after_.zswap;
    return written_to_tmpfs + (to.kernel - from.kernel) + (to.locked - from.locked) +
           not_yet_itemised;
}

// The most that can have been charged and in swap together. Unknown without a peak counter.
std::optional<Bytes> Gap::highest_total() const {
    auto peak =
        after_.peak > before_.peak || !after_.recent_peak ? after_.peak : after_.recent_peak;
    if (!peak) return std::nullopt;

    // The counter is restarted just after memory.stat is read. If the charge was moving then, the
    // top of a spike can be in the gap before by the counter, and in this one by its faults.
    if (before_.drift >= node_.noise) {
        peak = std::max(peak, before_.recent_peak ? before_.recent_peak : before_.peak);
    }

    // Only evicted pages can have gone to swap, and a job that has had none there may have no swap.
    const Bytes swap = std::max(before_.held.swap, after_.held.swap);
    Bytes most_swap = swap > Bytes{} ? std::max(swap, before_.held.swap + evicted()) : Bytes{};
    if (after_.swap_peak > before_.swap_peak) keep_larger(most_swap, after_.swap_peak);
    return *peak - std::min(before_.zswap, after_.zswap) + most_swap;
}

// v1 counts only the pages that were given up in any way, which are at least as many.
Bytes Gap::evicted() const {
    if (after_.evicted) return *after_.evicted - before_.evicted.value_or(Bytes{});
    return pages(rise(before_.uncharges.value_or(0), after_.uncharges.value_or(0)));
}

}  // namespace highwater
