// The site's choices that bear on what a job should ask for.
#pragma once

#include <optional>

namespace highwater {

struct Policy {
    unsigned headroom_percent = 10;

    // AllowedRAMSpace: the memory limit, as a percentage of the request. Missing if it is unknown.
    std::optional<unsigned> allowed_ram_percent = {};

    // VSizeFactor: the limit on address space, as a percentage of the request. 0 means no limit.
    unsigned vsize_percent = 0;

    // OverMemoryKill, under which VSizeFactor also limits the sum over a job's processes.
    bool over_memory_kill = false;

    // False under SelectTypeParameters such as CR_CPU, where Slurm does not allocate memory.
    bool schedules_memory = true;
};

}  // namespace highwater
