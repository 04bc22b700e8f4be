#include "common/kernel/cgroup.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "common/base/file.hpp"
#include "common/kernel/cgroup_files.hpp"
#include "common/kernel/proc.hpp"

namespace highwater {

// Adding up the lists needs one file, read at one instant. Subtracting the cache from the total
// would need two, and a job can write a lot of cache between two reads.
Result<MemoryReading> parse_lru_lists(const Counters& stat, const std::string& prefix,
                                      std::string_view anonymous_key, std::string_view files_key) {
    const auto list = [&](const char* name) { return stat.bytes(prefix + name); };
    const auto active = list("active_anon");
    const auto inactive = list("inactive_anon");
    const auto active_file = list("active_file");
    const auto inactive_file = list("inactive_file");
    if (!active || !inactive || !active_file || !inactive_file) {
        return fail("memory.stat lacks the sizes of the LRU lists");
    }
    const Bytes unevictable = list("unevictable").value_or(Bytes{});
    const Bytes kept = *active + *inactive + unevictable;
    const auto mapped = stat.bytes(anonymous_key);

    MemoryReading reading;
    Breakdown& held = reading.held;
    held.shared = std::min(kept, list("shmem").value_or(Bytes{}));
    held.locked = std::min(unevictable, kept - held.shared - mapped.value_or(Bytes{}));
    held.anonymous = kept - held.shared - held.locked;
    held.cache = *active_file + *inactive_file;
    reading.swap_cache = list("swapcached").value_or(Bytes{});
    if (!mapped) return reading;

    // Anonymous memory that is mapped but not on its lists was moved to the file list by MADV_FREE.
    // Whatever else is there and is no file was moved there too, and has been unmapped since. What
    // is on the anonymous lists but not mapped is the freed part of huge pages. Less than one huge
    // page of any of these is only the lag between the counters.
    const auto beyond_lag = [](Bytes size) { return size >= huge_pages(1) ? size : Bytes{}; };
    reading.lazily_freed = beyond_lag(std::min(*mapped - held.anonymous, held.cache));
    if (const auto files = stat.bytes(files_key)) {
        reading.unmapped_lazily_freed =
            beyond_lag(held.cache - (*files - held.shared) - reading.lazily_freed);
    }
    reading.unmapped_huge = beyond_lag(held.anonymous - *mapped - reading.swap_cache);
    held.anonymous = held.anonymous - reading.unmapped_huge;
    held.cache += reading.unmapped_huge;
    return reading;
}

std::optional<Limit> parse_limit(std::string_view text) {
    if (trim(text) == "max") return Limit::unlimited();
    const auto count = parse_number(text);
    if (!count) return std::nullopt;

    // v1 shows no limit as the largest signed 64-bit number, rounded down to whole pages.
    constexpr std::uint64_t beyond_any_machine = 1ULL << 62U;
    return *count >= beyond_any_machine ? Limit::unlimited() : Limit{Bytes{*count}};
}

std::optional<Microseconds> parse_stall(std::string_view text, std::string_view line) {
    for (const auto row : split(text, '\n')) {
        const auto total = row.rfind(" total=");
        if (!row.starts_with(line) || total == std::string_view::npos) continue;
        const auto count = parse_number<std::int64_t>(row.substr(total + 7));
        if (count && *count >= 0) return Microseconds(*count);
    }
    return std::nullopt;
}

std::optional<std::uint64_t> parse_oom_events(std::string_view text) {
    const Counters events(text);
    return sum_of_known(events.number("oom"), events.number("oom_kill"));
}

std::vector<Bytes> parse_numa_stat(std::string_view text,
                                   std::initializer_list<std::string_view> rows, Bytes unit) {
    constexpr std::size_t most_nodes = 1024;  // the kernel's own limit
    std::vector<Bytes> on_node;
    for (const auto line : split(text, '\n')) {
        const auto name = line.substr(0, line.find_first_of(" ="));
        if (std::ranges::find(rows, name) == rows.end()) continue;
        for (auto field : split(line, ' ')) {
            if (!field.starts_with('N')) continue;
            const auto node = parse_number(take_until(field, '=').substr(1));
            const auto count = parse_number(field);
            if (!node || !count || *node >= most_nodes) continue;
            on_node.resize(std::max<std::size_t>(on_node.size(), *node + 1));
            on_node[*node] += unit * *count;
        }
    }
    return on_node;
}

std::unique_ptr<Cgroup> open_cgroup(const CgroupPath& path, PeakCounter peak) {
    return path.version == CgroupVersion::v1 ? open_cgroup_v1(path) : open_cgroup_v2(path, peak);
}

std::vector<std::string> cgroup_tree(const std::string& folder) {
    std::vector<std::string> tree{folder};
    for (std::size_t next = 0; next < tree.size(); ++next) {
        const std::string parent = tree[next];

        // A folder with two links has no folder inside it, which spares listing most of them.
        struct stat status {};
        if (stat(parent.c_str(), &status) != 0 || status.st_nlink == 2) continue;
        const auto names = list_folder(parent);
        if (!names) continue;
        for (const auto& name : *names) {
            if (name.starts_with("memory.") || name.starts_with("cgroup.")) continue;
            std::string path = parent;
            path.append("/").append(name);
            if (lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
                tree.push_back(std::move(path));
            }
        }
    }
    return tree;
}

std::vector<pid_t> processes_in(const std::string& folder) {
    std::string listed;
    for (const auto& cgroup : cgroup_tree(folder)) listed += text_of(cgroup + "/cgroup.procs");
    return parse_pids(listed);
}

}  // namespace highwater
