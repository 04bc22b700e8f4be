// The processes of this node, read so that none of them can hang the reader.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace highwater::cli {

// From /proc/PID/status, which takes none of the process's locks.
struct Process {
    pid_t pid = 0;
    pid_t parent = 0;
    uid_t user = 0;
    char state = '?';
    std::uint64_t threads = 0;
    std::string name;
};

class ProcessTable {
public:
    explicit ProcessTable(std::string proc = "/proc") : proc_(std::move(proc)) {}

    [[nodiscard]] std::string path(pid_t pid, std::string_view file) const;
    [[nodiscard]] const std::string& root() const { return proc_; }

    [[nodiscard]] std::optional<Process> find(pid_t pid) const;

    // Without zombies. Fails if /proc hides other users' processes.
    [[nodiscard]] Result<std::vector<Process>> named(std::string_view name) const;

    // Likewise, and without the forks that a daemon makes to start something else.
    [[nodiscard]] Result<std::vector<Process>> daemons(std::string_view name) const;

    // For the files that sleep on the process's locks. Gives up with ETIMEDOUT.
    [[nodiscard]] Result<std::string> read(pid_t pid, std::string_view file) const;

    [[nodiscard]] Result<std::vector<std::string>> command_line(pid_t pid) const;

    // In clock ticks since boot.
    [[nodiscard]] std::optional<std::uint64_t> start_of(pid_t pid) const;
    [[nodiscard]] std::optional<Milliseconds> age_of(pid_t pid) const;

    [[nodiscard]] bool has_mapped(pid_t pid, std::string_view file_name) const;

private:
    std::string proc_;
};

}  // namespace highwater::cli
