#include "plugins/spank/signal_processes.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("a pid that has left the step since it was listed is not signalled") {
    const auto start_child = [] {
        const pid_t child = fork();
        if (child == 0) _exit(pause());
        REQUIRE(child > 0);
        return child;
    };
    const auto end_child = [](pid_t child) {
        int status = 0;
        kill(child, SIGUSR2);
        waitpid(child, &status, 0);
        return WTERMSIG(status);
    };
    const pid_t stays = start_child();
    const pid_t leaves = start_child();

    std::vector<pid_t> step{leaves, stays};
    signal_processes([&] { return std::exchange(step, {stays}); }, SIGKILL);
    CHECK(end_child(stays) == SIGKILL);
    CHECK(end_child(leaves) == SIGUSR2);
}
