// Processes in a fixture's own /proc.
#pragma once

#include <fmt/core.h>

#include "tests/unit/temp_tree.hpp"

struct FakeProcess {
    int pid = 0;
    std::string name;
    std::string command_line = {};
    int user = 0;
    char state = 'S';
    int threads = 1;
};

inline void add_process(const TempTree& tree, const FakeProcess& process) {
    const std::string folder = fmt::format("proc/{}/", process.pid);
    tree.write(folder + "comm", process.name + "\n");
    tree.write(folder + "cmdline", process.command_line);
    tree.write(
        folder + "status",
        fmt::format(
            "Name:\t{0}\nState:\t{1} (?)\nPPid:\t1\nUid:\t{2}\t{2}\t{2}\t{2}\nThreads:\t{3}\n",
            process.name, process.state, process.user, process.threads));
}
