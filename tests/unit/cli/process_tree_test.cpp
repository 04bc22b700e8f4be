#include "cli/run/process_tree.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "tests/unit/catch.hpp"

using namespace highwater;

namespace {

// Returns in the last of a chain of processes. Each of the others waits for the next, and exits.
void start_shells(std::size_t count) {
    for (std::size_t shell = 0; shell < count; ++shell) {
        if (fork() == 0) continue;
        wait(nullptr);
        _exit(0);
    }
}

// Reads them all until there are so many, and only the last can be running.
void await_chain(run::ProcessTree& tree, std::size_t length) {
    auto& all = tree.processes();
    const auto runs = [](const run::Process& process) { return process.now.running; };
    while (all.size() < length || std::any_of(all.begin(), std::prev(all.end()), runs)) {
        for (run::Process& process : all) process.now.running = true;
        tree.update(Clock::now());
    }
}

}  // namespace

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

TEST_CASE("the last faults of a child count at once, though its parent had its turn before") {
    enum class Stage : std::uint8_t { spinning, faulting, reaped };
    constexpr std::uint64_t faults = 400;
    const std::size_t shells = GENERATE(0U, 1U, 3U);  // between the two, which end with the child
    void* const page =
        mmap(nullptr, pages(1).count, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    const std::atomic_ref stage(*static_cast<Stage*>(page));

    const pid_t parent = fork();
    REQUIRE(parent >= 0);
    if (parent == 0) {
        if (fork() == 0) {
            start_shells(shells);
            while (stage == Stage::spinning) std::this_thread::yield();
            for (std::uint64_t fault = 0; fault < faults; ++fault) {
                munmap(
                    mmap(nullptr, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
                    1);
            }
            _exit(0);
        }
        wait(nullptr);
        stage = Stage::reaped;
        pause();
        _exit(0);
    }

    run::ProcessTree tree;
    tree.add_root(parent);
    await_chain(tree, shells + 2);

    // Without a call of any_ran(), all but the child still seem to be asleep.
    stage = Stage::faulting;
    while (stage != Stage::reaped) std::this_thread::yield();
    tree.processes().back().now.running = true;
    const run::TreeChanges changes = tree.update(Clock::now());
    kill(parent, SIGKILL);
    waitpid(parent, nullptr, 0);
    munmap(page, pages(1).count);

    CHECK(changes.ended.size() == shells + 1);
    CHECK(changes.unseen_faults >= faults);
}
