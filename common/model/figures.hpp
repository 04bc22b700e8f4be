// All that Slurm's accounting is told about one task.
#pragma once

#include <vector>

#include "common/model/memory.hpp"
#include "common/model/process.hpp"

namespace highwater {

struct TaskFigures {
    std::uint32_t id = 0;
    bool ended = false;

    std::optional<Bytes> current_need;
    std::optional<Need> need;
    std::optional<Bytes> charged_peak;
    std::optional<Bytes> pss_peak;
    std::optional<Bytes> virtual_size;
    std::optional<Bytes> virtual_peak;
    std::optional<CpuTime> cpu;
    std::optional<IoCounts> io;
    std::optional<std::uint64_t> major_faults;
    std::optional<std::uint32_t> frequency;  // the mean, weighted by CPU time
    std::vector<pid_t> pids;
    std::string peak_counter;  // the file that `charged_peak` comes from; empty if there is none
};

}  // namespace highwater
