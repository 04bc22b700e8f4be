#include "common/model/gap.hpp"

#include <algorithm>

namespace highwater {
namespace {

constexpr Bytes unbounded = Bytes::max();

std::optional<NodeActivity> activity_between(const std::optional<NodeActivity>& from,
                                             const std::optional<NodeActivity>& to) {
    if (!from || !to) return std::nullopt;
    return NodeActivity{
        .allocated = to->allocated - from->allocated,
        .freed = to->freed - from->freed,
        .cached = to->cached - from->cached,
        .swapped_out = to->swapped_out - from->swapped_out,
        .evicted = from->evicted && to->evicted ? std::optional(*to->evicted - *from->evicted)
                                                : std::nullopt,
        .faults = rise(from->faults, to->faults),
        .huge_faults = rise(from->huge_faults, to->huge_faults),
        .numa_faults = rise(from->numa_faults, to->numa_faults),
    };
}

class Evidence {
public:
    Evidence(const Sample& start, const Sample& end)
        : a_(start.memory),
          b_(end.memory),
          node_(activity_between(start.node_before, end.node_after)) {}

    [[nodiscard]] Gap weigh() const {
        const Bytes grown = b_.held.need() - a_.held.need();
        const Bytes reach = a_.held.need() + faulted() + grown_without_faults();
        const Bytes probes = node_ ? pages(node_->numa_faults) : Bytes{};

        Gap gap;
        gap.seen = std::max(a_.held.need(), b_.held.need());
        gap.certain = std::max(a_.held.need() - a_.kernel_maybe_cache,
                               b_.held.need() - b_.kernel_maybe_cache);
        gap.untraced = reach - probes - gap.seen;
        gap.moved =
            std::max(faulted() - probes, grown) + distance(a_.held.cache, b_.held.cache) / 4;
        gap.room = std::min(below_peak(cache_after_eviction()), before_freeing());

        Bytes highest = reach + allocated_without_faults();
        if (const auto peak = exact_peak()) {
            const Bytes total = *peak + std::min(a_.held.swap, b_.held.swap);
            const Bytes beyond_seen_cache = total - std::max(a_.held.cache, b_.held.cache);
            const Bytes beyond_any_cache = total - most_cache();

            // What faults cannot account for was a short-lived file: on a disk, if the node wrote
            // or read that much, and otherwise in tmpfs.
            gap.by_peak = std::min(beyond_seen_cache, std::max(reach, beyond_any_cache - b_.drift));
            gap.certain = std::max(
                gap.certain, std::min(beyond_any_cache - b_.drift, reach) - b_.kernel_maybe_cache);
            highest = std::max(highest, beyond_seen_cache - b_.drift);
        }
        gap.certain = std::min(gap.certain, std::max(gap.seen, gap.by_peak));
        gap.possible = std::max({std::min({highest, below_peak(least_cache()), before_freeing()}),
                                 b_.held.need() + b_.cache_maybe_kernel, gap.seen, gap.by_peak});
        return gap;
    }

private:
    // The highest charge within the gap, if the kernel has told us.
    [[nodiscard]] std::optional<Bytes> exact_peak() const {
        return b_.peak > a_.peak ? b_.peak : b_.recent_peak;
    }

    // The most that can have been needed beside that much cache.
    [[nodiscard]] Bytes below_peak(Bytes cache) const {
        auto peak = exact_peak() ? exact_peak() : b_.peak;

        // The counter is restarted just after memory.stat is read. If the charge was moving then,
        // the top of a spike can be in the gap before by the counter, and in this one by its
        // faults.
        if (peak && a_.drift >= mib(1))
            peak = std::max(peak, a_.recent_peak ? a_.recent_peak : a_.peak);
        return peak ? *peak + most_swap() - cache : unbounded;
    }

    // Whatever was needed beyond today's need has been freed since.
    [[nodiscard]] Bytes before_freeing() const {
        if (!node_) return unbounded;
        const Bytes freed = node_->freed - (a_.held.cache - b_.held.cache);
        return b_.held.need() + freed + (most_swap() - b_.held.swap) + not_yet_itemised();
    }

    // Anonymous memory grows only through faults.
    [[nodiscard]] Bytes faulted() const {
        const std::uint64_t all = rise(a_.faults, b_.faults);
        const std::uint64_t from_disk = rise(a_.major_faults, b_.major_faults);
        std::uint64_t huge = node_ ? node_->huge_faults : 0;  // v1 does not count its own
        if (a_.huge_faults && b_.huge_faults) huge = rise(*a_.huge_faults, *b_.huge_faults);
        huge = std::min(huge, all);

        // A fault on a file maps the 16 pages around it, and allocates nothing that is needed.
        const Bytes on_files = (b_.mapped - a_.mapped - (b_.held.shared - a_.held.shared)) / 16;
        return pages(rise(huge + from_disk, all)) - on_files + huge_pages(huge);
    }

    // tmpfs files that are written rather than mapped, for example.
    [[nodiscard]] Bytes grown_without_faults() const {
        const Bytes written = b_.held.shared - a_.held.shared - (b_.mapped - a_.mapped);
        return written + (b_.held.kernel - a_.held.kernel) + (b_.held.locked - a_.held.locked) +
               not_yet_itemised();
    }

    // memory.stat lags the charge by up to a batch for each CPU.
    [[nodiscard]] Bytes not_yet_itemised() const {
        return b_.charged - (b_.held.need() - b_.held.swap) - b_.held.cache;
    }

    // Such memory can also come and go within the gap, and then only the node has counted it.
    [[nodiscard]] Bytes allocated_without_faults() const {
        if (!node_) return {};
        return node_->allocated - pages(node_->faults) - huge_pages(node_->huge_faults) -
               node_->cached;
    }

    [[nodiscard]] Bytes evicted() const {
        if (a_.evicted && b_.evicted) return *b_.evicted - *a_.evicted;
        const Bytes own =
            a_.uncharges && b_.uncharges ? pages(rise(*a_.uncharges, *b_.uncharges)) : Bytes{};
        return node_ && node_->evicted ? std::min(own, *node_->evicted) : own;
    }

    [[nodiscard]] Bytes most_swap() const {
        const Bytes out = node_ ? std::min(node_->swapped_out, evicted()) : Bytes{};
        return std::max(b_.held.swap, a_.held.swap + out);
    }

    [[nodiscard]] Bytes cache_after_eviction() const {
        return std::min(b_.held.cache, a_.held.cache - evicted());
    }

    // Files can also be deleted and written anew. Cache that ends at the size at which it began
    // is taken to have stayed, unless a limit held it there.
    [[nodiscard]] Bytes least_cache() const {
        if (distance(a_.held.cache, b_.held.cache) + evicted() < mib(1))
            return cache_after_eviction();
        return node_ ? std::min(cache_after_eviction(), b_.held.cache - node_->cached) : Bytes{};
    }

    // Buffer heads add up to 3% to what the node counts as cached.
    [[nodiscard]] Bytes most_cache() const {
        if (!node_) return unbounded;
        return std::max(b_.held.cache, a_.held.cache + scaled(node_->cached, 1.03));
    }

    const MemoryReading& a_;
    const MemoryReading& b_;
    std::optional<NodeActivity> node_;
};

}  // namespace

Gap weigh_gap(const Sample& start, const Sample& end) { return Evidence(start, end).weigh(); }

}  // namespace highwater
