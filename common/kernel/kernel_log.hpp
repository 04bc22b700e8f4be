// The kernel's log is the only place that names the victim of an OOM kill.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/file.hpp"

namespace highwater {

struct OomKill {
    pid_t pid = 0;
    std::string name;                       // any bytes
    std::string victim_cgroup;              // a path, as in /proc/PID/cgroup
    std::string limited_cgroup;             // whose limit was hit; empty if the node itself ran out
    std::optional<std::uint64_t> sequence;  // the record's number in the log
};

// One record of /dev/kmsg, if it is the kernel's "oom-kill:" line.
std::optional<OomKill> parse_oom_kill(std::string_view record);

// Follows the log from now on. Where the log is closed to us, as in a container, it stays silent.
class KernelLog {
public:
    explicit KernelLog(const std::string& path = "/dev/kmsg");

    // The kills since the last call. The kernel logs ten in five seconds at most.
    std::vector<OomKill> new_kills();

private:
    Descriptor log_;
};

}  // namespace highwater
