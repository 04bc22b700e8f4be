#include "common/base/orphan.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "common/base/signals.hpp"

// clone, by the name that sanitizers leave alone: they take every clone for a fork.
extern "C" int plain_clone(int (*body)(void*), void* stack, int flags, void* argument,
                           ...) asm("__clone");

namespace highwater {
namespace {

struct Spawn {
    std::string path;
    std::vector<char*> arguments;
    posix_spawn_file_actions_t actions{};
    posix_spawnattr_t attributes{};

    pid_t pid = 0;
    int error = ESRCH;  // stands if the go-between is killed with the step

    Spawn() {
        posix_spawn_file_actions_init(&actions);
        posix_spawnattr_init(&attributes);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    }
    Spawn(const Spawn&) = delete;
    Spawn& operator=(const Spawn&) = delete;
    ~Spawn() {
        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
    }
};

// posix_spawn copies no page tables and runs none of the fork handlers in slurmstepd.
int go_between(void* argument) {
    Spawn& spawn = *static_cast<Spawn*>(argument);
    const std::array<char*, 1> no_environment{};
    spawn.error = posix_spawn(&spawn.pid, spawn.path.c_str(), &spawn.actions, &spawn.attributes,
                              spawn.arguments.data(), no_environment.data());
    return 0;
}

// The go-between borrows this thread's memory until it ends. It has no exit signal, and so only
// a wait that asks for such children can see it.
int spawn_indirectly(Spawn& spawn) {
    constexpr std::size_t stack_size = kib(256).count;
    void* const stack = mmap(nullptr, stack_size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return errno;

    // While they are in the step's cgroup, both are sent the signals meant for the tasks.
    const SignalsBlocked blocked;
    const pid_t child = plain_clone(go_between, static_cast<char*>(stack) + stack_size,
                                    CLONE_VM | CLONE_VFORK | CLONE_FILES, &spawn);
    const int error = child < 0 ? errno : spawn.error;
    if (child > 0) waitpid(child, nullptr, __WALL);
    munmap(stack, stack_size);
    return error;
}

}  // namespace

Result<pid_t> start_orphan(const Descriptor& executable, std::vector<std::string> arguments,
                           const std::vector<Handover>& handovers) {
    // What the program is given must not sit on the numbers that it will get.
    int highest = STDERR_FILENO;
    for (const Handover& handover : handovers) highest = std::max(highest, handover.second);
    std::vector<Descriptor> moved;
    const auto out_of_the_way = [&](const Descriptor& file) {
        return moved.emplace_back(fcntl(file.get(), F_DUPFD_CLOEXEC, highest + 1)).get();
    };

    Spawn spawn;
    spawn.path = fmt::format("/proc/self/fd/{}", out_of_the_way(executable));
    for (std::string& argument : arguments) spawn.arguments.push_back(argument.data());
    spawn.arguments.push_back(nullptr);
    for (const auto& [file, number] : handovers) {
        const int error =
            posix_spawn_file_actions_adddup2(&spawn.actions, out_of_the_way(*file), number);
        if (error != 0) return fail_call("run", arguments.front(), error);
    }
    if (const int error = spawn_indirectly(spawn))
        return fail_call("run", arguments.front(), error);
    return spawn.pid;
}

}  // namespace highwater
