// Has Slurm give each task a cgroup of its own, as jobacct_gather/cgroup does.
#pragma once

#include <vector>

#include "plugins/slurm_internals.hpp"

namespace highwater {

class TaskCgroups {
public:
    // Returns whether Slurm can make memory cgroups on this node.
    static bool prepare();

    TaskCgroups() = default;
    TaskCgroups(const TaskCgroups&) = delete;
    TaskCgroups& operator=(const TaskCgroups&) = delete;

    // Slurm counts references, and removes the cgroups with the last.
    ~TaskCgroups();

    void add(pid_t pid, const slurm::TaskId& id, bool adopted);

private:
    struct Placement {
        pid_t pid = 0;
        std::uint32_t number = 0;
    };

    void create(void* step);
    void place(const Placement& task, void* step) const;

    bool created_ = false;
    std::vector<slurm::Controller> controllers_;
    std::uint32_t count_ = 0;
    Placement previous_;
};

}  // namespace highwater
