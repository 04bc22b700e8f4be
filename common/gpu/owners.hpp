// Whose each process on a card is.
#pragma once

#include "common/sampler/gpu_messages.hpp"

namespace highwater {

enum class Owner {
    step,
    job,  // another of its steps
    stranger,
    unknown  // it has just ended, or its id is of another PID namespace
};

// It goes by the process's cgroup, which a user cannot change. Where Slurm makes no cgroups, and
// outside Slurm, it goes by descent.
Owner owner_of(pid_t pid, const GpuWatch& watch, const std::string& proc = "/proc");

// In a container, the driver may give the ids that processes have on the host.
bool is_in_first_pid_namespace();

}  // namespace highwater
