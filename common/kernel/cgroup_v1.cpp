#include <algorithm>

#include "common/kernel/cgroup_files.hpp"
#include "common/kernel/control_file.hpp"

namespace highwater {
namespace {

// Writing to memory.max_usage_in_bytes would restart it for every reader, Slurm and the job's
// own scripts among them, so on v1 there is no recent peak.
class CgroupV1 final : public Cgroup {
public:
    explicit CgroupV1(CgroupPath path) : path_(std::move(path)) {}

    Result<MemoryReading> memory() override {
        const auto charged = usage_.read_bytes();
        if (!charged) return fail(charged.error());
        const auto text = stat_.read();
        if (!text) return fail(text.error());

        // The file is missing where the kernel charges no kernel memory.
        const Bytes kernel = kernel_.read_bytes().value_or(Bytes{});
        const Bytes peak_with_swap = peak_with_swap_.read_bytes().value_or(Bytes{});
        const auto peak = known(peak_.read_bytes());
        const auto charged_after = usage_.read_bytes();
        if (!charged_after) return fail(charged_after.error());

        auto reading = parse_stat_v1(Counters(*text), kernel);
        if (!reading) return reading;
        reading->charged = std::min(*charged, *charged_after);
        reading->drift = distance(*charged, *charged_after);
        reading->peak = peak;
        reading->swap_peak = peak_with_swap - peak.value_or(Bytes::max());
        return reading;
    }

    bool changed_since(const MemoryReading& earlier) override {
        return known(usage_.read_bytes()) != earlier.charged ||
               known(peak_.read_bytes()) != earlier.peak;
    }

    [[nodiscard]] std::optional<CpuTime> cpu() const override {
        const auto nanoseconds = parse_number(text_of(path_.cpu + "/cpuacct.usage"));
        const std::string text = text_of(path_.cpu + "/cpuacct.stat");
        const Counters ticks(text);
        const auto user = ticks.number("user");
        const auto system = ticks.number("system");
        if (!nanoseconds || !user || !system) return std::nullopt;

        // The total is exact, while the ticks are a sample that only tells how to divide it.
        const Microseconds total(*nanoseconds / 1000);
        const double all = static_cast<double>(*user) + static_cast<double>(*system);
        const double system_share = all > 0 ? static_cast<double>(*system) / all : 0;
        const auto in_system = std::chrono::duration_cast<Microseconds>(total * system_share);
        return CpuTime{total - in_system, in_system};
    }

    [[nodiscard]] CgroupDetails details() const override {
        CgroupDetails details;
        details.limit = parse_limit(text_of(file("memory.limit_in_bytes")));
        details.limit_hits = sum_of_known(parse_number(text_of(file("memory.failcnt"))),
                                          parse_number(text_of(file("memory.memsw.failcnt"))));
        details.on_numa_node =
            parse_numa_stat(text_of(file("memory.numa_stat")),
                            {"hierarchical_anon", "hierarchical_unevictable"}, pages(1));
        return details;
    }

    // v1 counts a kill only in the victim's own cgroup.
    [[nodiscard]] std::optional<std::uint64_t> oom_kills() const override {
        std::optional<std::uint64_t> kills;
        for (const auto& folder : cgroup_tree(path_.memory)) {
            const std::string text = text_of(folder + "/memory.oom_control");
            kills = sum_of_known(kills, Counters(text).number("oom_kill"));
        }
        return kills;
    }

private:
    [[nodiscard]] std::string file(const char* name) const { return path_.memory + "/" + name; }

    CgroupPath path_;
    ControlFile usage_{file("memory.usage_in_bytes")};
    ControlFile stat_{file("memory.stat")};
    ControlFile kernel_{file("memory.kmem.usage_in_bytes")};
    ControlFile peak_with_swap_{file("memory.memsw.max_usage_in_bytes")};
    ControlFile peak_{path_.peak_counter()};
};

}  // namespace

Result<MemoryReading> parse_stat_v1(const Counters& stat, Bytes kernel) {
    const auto lists = parse_lru_lists(stat, "total_", "total_rss", "total_cache");
    if (!lists) return fail(lists.error());

    // A cached page of 4 KiB can bring a buffer head of 104 bytes and 9 bytes of index, both
    // reclaimable. The rest of the kernel's sum is taken as needed, which errs on the safe side.
    const Bytes reclaimable = std::min(kernel, scaled(lists->held.cache, (104.0 + 9.0) / 4096));

    MemoryReading reading = *lists;
    reading.reclaimable_slab = reclaimable;
    reading.dirty = stat.total({"total_dirty", "total_writeback"});
    reading.held.kernel = kernel - reclaimable;
    reading.held.cache += reclaimable;
    reading.held.swap = stat.total({"total_swap"});
    reading.kernel_maybe_cache = reading.held.kernel;
    reading.cache_maybe_kernel = reclaimable;
    reading.mapped = stat.total({"total_mapped_file"});
    reading.faults = stat.number("total_pgfault").value_or(0);
    reading.major_faults = stat.number("total_pgmajfault").value_or(0);
    reading.uncharges = stat.number("total_pgpgout");
    if (const auto refaults = stat.number("total_workingset_refault_file")) {
        reading.refaulted = pages(*refaults);
    }
    return reading;
}

std::unique_ptr<Cgroup> open_cgroup_v1(const CgroupPath& path) {
    return std::make_unique<CgroupV1>(path);
}

}  // namespace highwater
