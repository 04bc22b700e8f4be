#include "common/kernel/proc.hpp"

#include <algorithm>
#include <array>

#include "common/base/text.hpp"

namespace highwater {
namespace {

Microseconds from_ticks(std::uint64_t ticks) {
    static const auto per_second = static_cast<std::uint64_t>(sysconf(_SC_CLK_TCK));
    return Microseconds(ticks * (1'000'000 / per_second));
}

}  // namespace

std::optional<ProcessStat> parse_process_stat(std::string_view text) {
    // The name may hold parentheses itself, but nothing after it does.
    const auto open = text.find('(');
    const auto close = text.rfind(')');
    if (open == std::string_view::npos || close == std::string_view::npos || close < open) {
        return std::nullopt;
    }
    const auto fields = split(text.substr(close + 1), ' ');

    // Fields go by their numbers in proc(5), where the one after the name is the third.
    bool complete = true;
    const auto field = [&](std::size_t number) {
        const auto value =
            number - 3 < fields.size() ? parse_number(fields[number - 3]) : std::nullopt;
        complete = complete && value;
        return value.value_or(0);
    };
    ProcessStat stat;
    constexpr std::uint64_t fork_no_exec = 0x40;  // PF_FORKNOEXEC
    stat.only_forked = (field(9) & fork_no_exec) != 0;
    stat.major_faults = field(12) + field(13);
    stat.cpu = {from_ticks(field(14) + field(16)), from_ticks(field(15) + field(17))};
    stat.virtual_size = Bytes{field(23)};
    stat.resident = pages(field(24));
    stat.last_cpu = static_cast<unsigned>(field(39));
    if (!complete) return std::nullopt;
    stat.name = text.substr(open + 1, close - open - 1);
    stat.state = fields[0][0];
    return stat;
}

std::optional<IoCounts> parse_process_io(std::string_view text) {
    const Counters io(text);
    const auto read = io.bytes("rchar");
    const auto written = io.bytes("wchar");
    if (!read || !written) return std::nullopt;
    return IoCounts{*read, *written};
}

Bytes parse_unbacked_writes(std::string_view io) {
    const Counters counts(io);
    return counts.total({"wchar"}) - counts.total({"write_bytes"});
}

std::optional<ProcessStatus> parse_process_status(std::string_view text) {
    const Counters status(text);
    if (!status.bytes("RssAnon")) return std::nullopt;
    return ProcessStatus{status.total({"RssAnon", "RssShmem", "VmSwap"}),
                         status.total({"HugetlbPages"}),
                         status.total({"RssFile"}),
                         status.total({"VmLck"}),
                         status.total({"VmHWM"}),
                         status.total({"RssShmem"}),
                         status.total({"VmPeak"})};
}

std::optional<ProportionalSize> parse_smaps_rollup(std::string_view text) {
    const Counters sizes(text);
    const auto all = sizes.bytes("Pss");
    if (!all) return std::nullopt;
    const Bytes lazily_freed = sizes.total({"LazyFree"});
    const auto files = sizes.bytes("Pss_File");

    // RHEL 8 does not divide PSS by kind. Its anonymous part is no larger than either of these.
    auto anonymous = sizes.bytes("Pss_Anon");
    if (!anonymous) anonymous = std::min(all, sizes.bytes("Anonymous"));
    return ProportionalSize{
        *all,
        *all - files.value_or(Bytes{}) - lazily_freed + sizes.total({"SwapPss"}),
        files,
        anonymous ? std::optional(*anonymous - lazily_freed) : std::nullopt,
        sizes.bytes("Pss_Shmem"),
        lazily_freed};
}

std::vector<pid_t> parse_pids(std::string_view text) {
    std::vector<pid_t> pids;
    for (const auto line : split(text, '\n')) {
        for (const auto word : split(line, ' ')) {
            if (const auto pid = parse_number<pid_t>(word); pid > 0) pids.push_back(*pid);
        }
    }
    std::ranges::sort(pids);
    pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
    return pids;
}

std::optional<std::uint64_t> parse_huge_faults(std::string_view vmstat) {
    const Counters counts(vmstat);
    if (!counts.number("pgfault")) return std::nullopt;
    return counts.number("thp_fault_alloc").value_or(0);
}

std::optional<Bytes> parse_refaults(const Counters& counts) {
    auto count = counts.number("workingset_refault_file");
    if (!count) count = counts.number("workingset_refault");  // before Linux 5.9
    return count ? std::optional(pages(*count)) : std::nullopt;
}

std::string parse_command_line(std::string_view text) {
    std::string line(text.substr(0, longest_command));
    std::ranges::replace(line, '\0', ' ');
    return std::string(trim(line));
}

std::optional<std::uint32_t> parse_cpuinfo_mhz(std::string_view text) {
    for (auto line : split(text, '\n')) {
        if (take_until(line, ':').find("MHz") == std::string_view::npos) continue;
        return parse_number<std::uint32_t>(take_until(line, '.'));
    }
    return std::nullopt;
}

bool has_writable_network_mount(std::string_view mountinfo) {
    constexpr std::array<std::string_view, 8> types{"nfs",  "nfs4", "lustre", "ceph",
                                                    "cifs", "smb3", "beegfs", "wekafs"};
    return std::ranges::any_of(split(mountinfo, '\n'), [&](std::string_view line) {
        const auto words = split(line, ' ');
        const auto dash = std::ranges::find(words, "-");
        return dash - words.begin() > 5 && words.end() - dash > 1 && words[5].starts_with("rw") &&
               std::ranges::count(types, dash[1]) > 0;
    });
}

}  // namespace highwater
