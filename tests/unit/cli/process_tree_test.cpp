#include "cli/run/process_tree.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("a child is a descendant even if the cgroup's list had it first") {
    run::ProcessTree tree;
    tree.add_root(getpid());
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        pause();
        _exit(0);
    }
    tree.add_stranger(child);
    tree.add_stranger(getppid());
    tree.update(Clock::now());
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);

    const auto is_descendant = [&](pid_t pid) {
        return std::ranges::any_of(tree.processes(), [&](const run::Process& process) {
            return process.pid == pid && process.descendant;
        });
    };
    CHECK(is_descendant(child));
    CHECK_FALSE(is_descendant(getppid()));
}
