#include "helper/scanner.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "common/base/cpu_clock.hpp"
#include "common/base/text.hpp"
#include "common/kernel/cgroup.hpp"
#include "common/kernel/control_file.hpp"
#include "common/kernel/runtime.hpp"
#include "helper/numa.hpp"

namespace highwater {
namespace {

constexpr std::size_t most_listed = 5;

// Reading smaps_rollup holds a process's mmap lock for about 22 ms for each GiB that is resident.
constexpr Microseconds longest_hold = 50ms;
constexpr Bytes largest_for_pss = gib(2);

// Only the page tables tell whether MADV_FREE memory was written again, which is worth a longer
// wait.
constexpr std::uint64_t longer_hold_for_lazy_free = 16;

// How large a process may grow and still be read, judged by one reading.
Bytes readable_size(Bytes resident, Microseconds held) {
    // Very many mappings make it far slower than any size would explain.
    if (held > longest_hold && in_seconds(held) > ratio(resident, gib(1))) return {};

    // A small process says little about the machine's speed, and one slow reading may be noise.
    if (resident < mib(128) || held == 0us) return largest_for_pss;
    const Bytes in_time = scaled(resident, in_seconds(longest_hold) / in_seconds(held));
    return std::clamp(in_time, largest_for_pss / 4, largest_for_pss);
}

// Until its exec, a task is a copy of slurmstepd, with all its mappings.
bool is_being_launched(pid_t pid, const ProcessStat& stat, const ScanRequest& request) {
    return stat.only_forked && stat.name == "slurmstepd" &&
           std::ranges::find(request.targets, pid, &ScanTarget::root) != request.targets.end();
}

bool is_avoided(pid_t pid, const ScanRequest& request) {
    return std::ranges::find(request.avoid, pid) != request.avoid.end();
}

// One process that could not be read makes the sums unknown.
void add_pss(ProcessTotals& totals, const std::optional<ProportionalSize>& pss) {
    totals.pss = sum_if_known(totals.pss, pss ? std::optional(pss->all) : std::nullopt);
    totals.pss_files = sum_if_known(totals.pss_files, pss ? pss->files : std::nullopt);
    totals.pss_shared = sum_if_known(totals.pss_shared, pss ? pss->shared : std::nullopt);
    totals.pss_anonymous = sum_if_known(totals.pss_anonymous, pss ? pss->anonymous : std::nullopt);
    totals.lazily_freed =
        sum_if_known(totals.lazily_freed, pss ? std::optional(pss->lazily_freed) : std::nullopt);
}

void keep_largest(std::vector<ProcessRecord>& processes) {
    std::ranges::stable_sort(processes, std::greater{}, [](const ProcessRecord& process) {
        return process.pss.value_or(process.resident);
    });
    processes.resize(std::min(processes.size(), most_listed));
}

}  // namespace

// The resident sum is no yardstick for this, as it counts a shared page once for each process.
bool could_skew_pss(Bytes resident_change, Bytes pss) {
    return resident_change > std::max(mib(2), pss / 100);
}

Scanner::Scanner(int progress_file, pid_t stepd, std::string proc)
    : stepd_(stepd), proc_(std::move(proc)) {
    if (ftruncate(progress_file, sizeof(ScanProgress)) != 0) return;
    void* shared =
        mmap(nullptr, sizeof(ScanProgress), PROT_READ | PROT_WRITE, MAP_SHARED, progress_file, 0);
    if (shared != MAP_FAILED) progress_ = static_cast<ScanProgress*>(shared);
}

Scanner::~Scanner() {
    if (progress_ != nullptr) munmap(progress_, sizeof(ScanProgress));
}

void Scanner::announce(pid_t pid) {
    if (progress_ == nullptr) return;
    std::atomic_ref(progress_->reading) = pid;
    ++std::atomic_ref(progress_->count);
}

std::optional<std::string> Scanner::read(pid_t pid, std::string_view file) const {
    return known(ControlFile(fmt::format("{}/{}/{}", proc_, pid, file)).read());
}

// Nothing for a process that does not count: it has just ended, or is still being launched.
std::optional<ProcessStat> Scanner::counted_stat(pid_t pid, const ScanRequest& request) const {
    auto stat = parse_process_stat(read(pid, "stat").value_or(""));
    if (stat && is_being_launched(pid, *stat, request)) return std::nullopt;
    return stat;
}

std::vector<pid_t> Scanner::processes_of(const ScanTarget& target) const {
    if (!target.cgroup.empty()) return processes_in(target.cgroup);

    std::vector<pid_t> family{target.root};
    std::set<pid_t> found{target.root};
    for (std::size_t next = 0; next < family.size(); ++next) {
        const std::string threads = fmt::format("{}/{}/task/", proc_, family[next]);
        for (const auto& thread : names_in(threads)) {
            for (const pid_t child : parse_pids(text_of(threads + thread + "/children"))) {
                if (found.insert(child).second) family.push_back(child);
            }
        }
    }
    return family;
}

ScanReply Scanner::scan(const ScanRequest& request) {
    const Microseconds began = thread_cpu_time();

    // Without them PSS is the need, and cheap counters would count shared memory many times.
    has_cgroups_ = !request.targets.empty() && !request.targets.back().cgroup.empty();

    const Bytes resident_at_start = request.pss ? resident_in(request) : Bytes{};
    ScanReply reply;
    std::set<pid_t> seen;
    for (const ScanTarget& target : request.targets) {
        announce(0);
        if (reply.targets.empty() || reply.targets.back().task != target.task) {
            TargetScan& fresh = reply.targets.emplace_back();
            fresh.task = target.task;
            ProcessTotals& sums = fresh.totals;
            if (request.pss) {
                sums.pss = sums.pss_files = sums.pss_shared = sums.pss_anonymous = Bytes{};
                sums.lazily_freed = sums.needed = Bytes{};
            }
        }
        TargetScan& scanned = reply.targets.back();
        for (const pid_t pid : processes_of(target)) {
            if (pid == stepd_ || !seen.insert(pid).second) continue;
            announce(pid);
            if (add_process(pid, request, scanned, reply)) scanned.pids.push_back(pid);
        }
    }
    read_command(reply.largest_now, request);
    reply.sharing_changed = request.pss && sharing_changed(request, reply, resident_at_start);
    announce(0);
    keep_largest(reply.largest);
    std::erase_if(readable_, [&](const auto& entry) { return !seen.contains(entry.first); });
    std::erase_if(runtimes_, [&](pid_t pid) { return !seen.contains(pid); });
    if (request.numa) reply.local_nodes = numa_nodes_near({seen.begin(), seen.end()});
    reply.other_time = thread_cpu_time() - began - reply.pss_time;
    return reply;
}

bool Scanner::add_process(pid_t pid, const ScanRequest& request, TargetScan& target,
                          ScanReply& reply) {
    ProcessTotals& totals = target.totals;
    const bool avoided = is_avoided(pid, request);
    std::optional<ProcessStat> stat;
    std::string io;
    if (!avoided) {
        stat = counted_stat(pid, request);
        if (!stat) return false;

        io = read(pid, "io").value_or("");
        if (totals.frequency == 0) totals.frequency = frequency_of(stat->last_cpu);
        totals.virtual_size += stat->virtual_size;
        totals.resident += stat->resident;
        totals.cpu = totals.cpu + stat->cpu;
        totals.major_faults += stat->major_faults;
        totals.io = totals.io + parse_process_io(io).value_or(IoCounts{});
    }
    totals.complete = totals.complete && !avoided;

    const auto status = parse_process_status(read(pid, "status").value_or(""));
    if (!status) return true;  // a zombie holds no memory
    totals.huge_pages += status->huge_pages;
    keep_larger(totals.mapped_files, status->files);
    keep_larger(totals.locked_files, std::min(status->files, status->locked));
    keep_larger(totals.mapped_shared, status->shared);
    keep_larger(totals.address_space, status->virtual_peak);

    std::string name = stat ? stat->name : read(pid, "comm").value_or("\n");
    if (!stat && !name.empty()) name.pop_back();
    if (!avoided && follows_limit(pid, name)) totals.heap_follows_limit = true;
    if (status->unreclaimable > reply.largest_now.size) {
        reply.largest_now = {pid, name, "", status->unreclaimable};
    }
    if (request.marks) {
        target.marks.push_back({pid, name, status->peak, status->files, parse_unbacked_writes(io),
                                status->virtual_peak});
    }
    if (!request.pss) return true;

    const auto pss = stat ? read_pss(pid, *stat, request, reply) : std::nullopt;
    add_pss(totals, pss);
    *totals.needed += pss ? pss->needed : status->unreclaimable;

    reply.largest.push_back({pid, std::move(name), pss ? std::optional(pss->all) : std::nullopt,
                             stat ? stat->resident : status->unreclaimable});
    if (reply.largest.size() > 8 * most_listed) keep_largest(reply.largest);
    return true;
}

// These files take the process's mmap lock, so each runtime is looked at only once.
bool Scanner::follows_limit(pid_t pid, std::string_view name) {
    if (!is_runtime(name) || runtimes_.contains(pid)) return false;
    const std::string arguments = text_of(fmt::format("{}/{}/cmdline", proc_, pid));
    const std::string environment = text_of(fmt::format("{}/{}/environ", proc_, pid));
    if (arguments.empty() || environment.empty()) return false;  // it is starting or ending
    runtimes_.insert(pid);
    return heap_follows_limit(name, arguments, environment);
}

// This takes the process's mmap lock, so it is read only once.
void Scanner::read_command(LargestProcess& largest, const ScanRequest& request) {
    if (largest.pid == largest_before_.pid && largest.name == largest_before_.name) {
        largest.command = largest_before_.command;
    } else if (largest.pid != 0 && !is_avoided(largest.pid, request)) {
        announce(largest.pid);
        std::string start(longest_command, '\0');
        const auto file = open_file(fmt::format("{}/{}/cmdline", proc_, largest.pid));
        if (file && ::read(file->get(), start.data(), start.size()) > 0) {
            largest.command = parse_command_line(start);
        }
    }
    largest_before_ = largest;
}

std::optional<ProportionalSize> Scanner::read_pss(pid_t pid, const ProcessStat& stat,
                                                  const ScanRequest& request, ScanReply& reply) {
    Bytes& readable = readable_.try_emplace(pid, largest_for_pss).first->second;
    const Bytes most = request.lazily_freed ? readable * longer_hold_for_lazy_free : readable;
    if (stat.resident > most && has_cgroups_) return std::nullopt;

    const Microseconds began = thread_cpu_time();
    const auto text = ControlFile(fmt::format("{}/{}/smaps_rollup", proc_, pid)).read();
    const Microseconds held = thread_cpu_time() - began;
    reply.pss_time += held;
    readable = readable_size(stat.resident, held);

    if (text) return parse_smaps_rollup(*text);
    const bool ended = text.error().code == ESRCH || !exists(fmt::format("{}/{}", proc_, pid));
    return ended ? std::optional(ProportionalSize{}) : std::nullopt;
}

// The resident sizes of all the processes that a scan would count, added up.
Bytes Scanner::resident_in(const ScanRequest& request) {
    Bytes resident;
    std::set<pid_t> seen{stepd_};
    for (const ScanTarget& target : request.targets) {
        announce(0);
        for (const pid_t pid : processes_of(target)) {
            if (is_avoided(pid, request) || !seen.insert(pid).second) continue;
            announce(pid);
            if (const auto stat = counted_stat(pid, request)) resident += stat->resident;
        }
    }
    return resident;
}

// Processes are read one after another. A page that the first had to itself, and that the second
// has mapped since, counts one and a half times. The second may have done so before its own turn,
// which only the sizes at the start of the scan can show.
bool Scanner::sharing_changed(const ScanRequest& request, const ScanReply& reply, Bytes at_start) {
    Bytes during;
    Bytes shared;
    for (const TargetScan& target : reply.targets) {
        during += target.totals.resident;
        shared += target.totals.resident - target.totals.pss.value_or(Bytes::max());
    }
    if (shared < mib(8)) return false;
    return could_skew_pss(distance(at_start, during) + distance(during, resident_in(request)),
                          during - shared);
}

// Like Slurm's own plugins, this gives kHz where the CPU scales, and otherwise MHz.
std::uint32_t Scanner::frequency_of(unsigned cpu) {
    if (!nominal_mhz_) {
        const auto path =
            fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/cpuinfo_cur_freq", cpu);
        if (const auto khz = parse_number<std::uint32_t>(text_of(path))) return *khz;

        // The first CPU will do, and reading on would interrupt all the others.
        std::string start(2048, '\0');
        const auto cpuinfo = open_file(proc_ + "/cpuinfo");
        if (!cpuinfo || ::read(cpuinfo->get(), start.data(), start.size()) < 0) start.clear();
        nominal_mhz_ = parse_cpuinfo_mhz(start).value_or(0);
    }
    return *nominal_mhz_;
}

}  // namespace highwater
