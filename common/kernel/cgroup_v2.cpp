#include <algorithm>
#include <utility>

#include "common/kernel/cgroup_files.hpp"
#include "common/kernel/control_file.hpp"
#include "common/kernel/proc.hpp"

namespace highwater {
namespace {

std::optional<Bytes> in_pages(std::optional<std::uint64_t> count) {
    return count ? std::optional(pages(*count)) : std::nullopt;
}

class CgroupV2 final : public Cgroup {
public:
    CgroupV2(std::string folder, PeakCounter peak) : folder_(std::move(folder)), counter_(peak) {}

    Result<MemoryReading> memory() override {
        const auto charged = current_.read_bytes();
        if (!charged) return fail(charged.error());
        const auto text = stat_.read();
        if (!text) return fail(text.error());

        // The peaks are read after memory.stat, so that they cover all that it shows.
        const auto recent_peak = restarted_ ? known(recent_peak_.read_bytes()) : std::nullopt;
        restarted_ = counter_ == PeakCounter::restart && recent_peak_.restart_peak();
        const auto peak = known(peak_.read_bytes());  // Linux 5.19
        const auto charged_after = current_.read_bytes();
        if (!charged_after) return fail(charged_after.error());

        const Counters stat(*text);
        auto reading = parse_stat_v2(stat, std::min(*charged, *charged_after));
        if (!reading) return reading;

        // Nothing reaches swap except through reclaim. A page in the swap cache is in memory too.
        // The first reading opens the files all the same: reclaim begins at the limit, where that
        // can cause a kill.
        const bool first = !std::exchange(has_been_read_, true);
        if (first || stat.number("pgscan") != 0U || stat.number("pgsteal") != 0U) {
            reading->held.swap = swap_.read_bytes().value_or(Bytes{}) - reading->swap_cache;
            reading->swap_peak = swap_peak_.read_bytes().value_or(Bytes{});  // Linux 6.5
        }
        reading->drift = distance(*charged, *charged_after);
        reading->peak = peak;
        reading->recent_peak = recent_peak;
        return reading;
    }

    bool changed_since(const MemoryReading& earlier) override {
        return known(current_.read_bytes()) != earlier.charged ||
               known(peak_.read_bytes()) != earlier.peak;
    }

    [[nodiscard]] std::optional<CpuTime> cpu() const override {
        const std::string text = text_of(file("cpu.stat"));
        const Counters stat(text);
        const auto user = stat.number("user_usec");
        const auto system = stat.number("system_usec");
        if (!user || !system) return std::nullopt;
        return CpuTime{Microseconds(*user), Microseconds(*system)};
    }

    [[nodiscard]] CgroupDetails details() const override {
        const std::string pressure = text_of(file("memory.pressure"));
        return {
            .limit = parse_limit(text_of(file("memory.max"))),
            .throttle_limit = parse_limit(text_of(file("memory.high"))).value_or(Limit{}).bytes,
            .limit_hits = event("max"),
            .some_stalled = parse_stall(pressure, "some"),
            .all_stalled = parse_stall(pressure, "full"),
            .on_numa_node =
                parse_numa_stat(text_of(file("memory.numa_stat")),
                                {"active_anon", "inactive_anon", "unevictable"}, Bytes{1}),
        };
    }

    [[nodiscard]] std::optional<std::uint64_t> oom_kills() const override {
        return event("oom_kill");
    }

    std::optional<std::uint64_t> oom_events() override {
        return parse_oom_events(events_.read().value_or(""));
    }

private:
    [[nodiscard]] std::string file(const char* name) const { return folder_ + "/" + name; }

    [[nodiscard]] std::optional<std::uint64_t> event(std::string_view key) const {
        return Counters(events_.read().value_or("")).number(key);
    }

    std::string folder_;
    PeakCounter counter_;
    ControlFile current_{file("memory.current")};
    ControlFile stat_{file("memory.stat")};
    ControlFile swap_{file("memory.swap.current")};
    ControlFile swap_peak_{file("memory.swap.peak")};
    ControlFile peak_{file("memory.peak")};
    ControlFile recent_peak_{file("memory.peak")};
    mutable ControlFile events_{file("memory.events")};  // opening it at the limit can cause a kill
    bool restarted_ = false;
    bool has_been_read_ = false;
};

}  // namespace

Result<MemoryReading> parse_stat_v2(const Counters& stat, Bytes charged) {
    const auto lists = parse_lru_lists(stat, "", "anon", "file");
    if (!lists) return fail(lists.error());

    // Linux 5.18 added the sum of all kernel memory. Before, pipe buffers and the like show only
    // as what is left of the total.
    const Bytes sockets = stat.total({"sock"});
    const Bytes itemised = stat.total(
        {"slab_reclaimable", "slab_unreclaimable", "kernel_stack", "pagetables", "percpu"});
    const Bytes left_over = charged - lists->held.need() - lists->held.cache - sockets;
    const Bytes kernel = stat.bytes("kernel").value_or(std::max(itemised, left_over));

    // The kernel calls all dentries and xarray nodes reclaimable, but those of tmpfs files, pipes
    // and sockets are pinned. Each of these also has some 750 bytes of unreclaimable slab, and pins
    // at most half as much again for its name and index, and a node more for each 64 pages.
    const Bytes slab = stat.total({"slab_reclaimable"});
    const Bytes pinned =
        std::min(slab, scaled(stat.total({"slab_unreclaimable"}), 1.5) + lists->held.shared / 400);
    const Bytes reclaimable = slab - pinned;

    MemoryReading reading = *lists;
    reading.kernel_maybe_cache = pinned;
    reading.reclaimable_slab = reclaimable;
    reading.dirty = stat.total({"file_dirty", "file_writeback"});

    // Only under memory_hugetlb_accounting is there such a key, and then --mem limits these too.
    reading.held.locked += stat.total({"hugetlb"});

    // zswap's compressed pages are counted at their full size, as swap.
    reading.zswap = stat.total({"zswap"});
    reading.held.kernel = kernel + sockets - reclaimable - reading.zswap;
    reading.held.cache += reclaimable;
    reading.charged = charged;
    reading.mapped = stat.total({"file_mapped"});
    reading.faults = stat.number("pgfault").value_or(0);
    reading.major_faults = stat.number("pgmajfault").value_or(0);
    reading.huge_faults = stat.number("thp_fault_alloc");
    reading.evicted = in_pages(stat.number("pgsteal"));
    reading.refaulted = parse_refaults(stat);
    return reading;
}

std::unique_ptr<Cgroup> open_cgroup_v2(const CgroupPath& path, PeakCounter peak) {
    return std::make_unique<CgroupV2>(path.memory, peak);
}

}  // namespace highwater
