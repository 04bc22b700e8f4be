// Single processes of a job, as records name them.
#pragma once

#include <sys/types.h>

#include <string>
#include <tuple>

#include "common/base/units.hpp"

namespace highwater {

struct ProcessRecord {
    pid_t pid = 0;
    std::string name;          // any bytes
    std::optional<Bytes> pss;  // missing if the process was too large or too busy to read
    Bytes resident;

    static auto fields(auto& self) {
        return std::tie(self.pid, self.name, self.pss, self.resident);
    }
};

constexpr std::size_t longest_command = 255;

// The largest process at a peak.
struct PeakProcess {
    pid_t pid = 0;
    std::string name;                    // any bytes
    std::optional<std::string> command;  // its arguments, joined by spaces; any bytes
    Bytes size;                          // its anonymous and shared memory

    bool operator==(const PeakProcess&) const = default;
};

}  // namespace highwater
