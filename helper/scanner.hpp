// Reads /proc for a step's processes. Any of these reads can hang, which is why it is done here.
#pragma once

#include <map>
#include <set>

#include "common/kernel/proc.hpp"
#include "common/sampler/protocol.hpp"

namespace highwater {

// Whether so much, mapped or unmapped during a scan, could make its sum of PSS wrong.
bool could_skew_pss(Bytes resident_change, Bytes pss);

class Scanner {
public:
    // Before each process, `progress_file` is told which one it is.
    // slurmstepd is never counted, though on cgroup v1 it is in the step's cgroup.
    Scanner(int progress_file, pid_t stepd, std::string proc = "/proc");
    Scanner(const Scanner&) = delete;
    Scanner& operator=(const Scanner&) = delete;
    ~Scanner();

    ScanReply scan(const ScanRequest& request);

private:
    [[nodiscard]] std::optional<std::string> read(pid_t pid, std::string_view file) const;
    [[nodiscard]] std::optional<ProcessStat> counted_stat(pid_t pid,
                                                          const ScanRequest& request) const;
    [[nodiscard]] std::vector<pid_t> processes_of(const ScanTarget& target) const;
    bool add_process(pid_t pid, const ScanRequest& request, TargetScan& target, ScanReply& reply);
    bool follows_limit(pid_t pid, std::string_view name);
    void read_command(LargestProcess& largest, const ScanRequest& request);
    std::optional<ProportionalSize> read_pss(pid_t pid, const ProcessStat& stat,
                                             const ScanRequest& request, ScanReply& reply);
    Bytes resident_in(const ScanRequest& request);
    bool sharing_changed(const ScanRequest& request, const ScanReply& reply, Bytes at_start);
    std::uint32_t frequency_of(unsigned cpu);
    void announce(pid_t pid);

    pid_t stepd_;
    std::string proc_;
    ScanProgress* progress_ = nullptr;
    LargestProcess largest_before_;
    bool has_cgroups_ = false;
    std::optional<std::uint32_t> nominal_mhz_;
    std::set<pid_t> runtimes_;         // those that have been looked at
    std::map<pid_t, Bytes> readable_;  // the most that each process may hold for PSS to be read
};

}  // namespace highwater
