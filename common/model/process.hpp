// What is known about single processes of a job.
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

// Bytes passed to read and write calls, by a process and by its reaped children.
struct IoCounts {
    Bytes read;
    Bytes written;

    constexpr IoCounts operator+(const IoCounts& other) const {
        return {read + other.read, written + other.written};
    }
    constexpr IoCounts operator-(const IoCounts& other) const {
        return {read - other.read, written - other.written};
    }
};

// What the kernel itself keeps track of for a process, however briefly it happened.
struct ProcessMarks {
    pid_t pid = 0;
    std::string name;  // any bytes
    Bytes peak;        // of its resident size: VmHWM
    Bytes files;       // the part of its resident size that is mapped files; 0 once it has exited
    Bytes unbacked;    // all that it wrote to anything but a disk: tmpfs, pipes, sockets
    Bytes address_space = {};  // at its largest: VmPeak

    static auto fields(auto& self) {
        return std::tie(self.pid, self.name, self.peak, self.files, self.unbacked,
                        self.address_space);
    }
};

}  // namespace highwater
