#include <malloc.h>

#include <thread>

#include "common/base/file.hpp"
#include "tests/native/fake_slurm.hpp"
#include "tests/unit/catch.hpp"

// NOLINTNEXTLINE: the sanitizers' name
extern "C" std::size_t __sanitizer_get_current_allocated_bytes() __attribute__((weak));

using namespace highwater;
using fake::world;

namespace {

Bytes heap_in_use() {
    const bool sanitized = &__sanitizer_get_current_allocated_bytes != nullptr;
    const Bytes heap{sanitized ? __sanitizer_get_current_allocated_bytes() : mallinfo2().uordblks};
    REQUIRE(heap > Bytes{});
    return heap;
}

struct Holdings {
    Bytes heap = heap_in_use();
    std::size_t descriptors = list_folder("/proc/self/fd").value().size();
};

}  // namespace

TEST_CASE("polls from other threads race with nothing", "[threads]") {
    world().set_need(mib(100));
    world().helper = HELPER;
    for (int round = 0; round < 3; ++round) {
        fake::Step step(fake::most_tasks, "interval=20ms");
        const std::jthread sstat([&](const std::stop_token& stop) {
            for (bool profile = false; !stop.stop_requested(); profile = !profile) {
                step.poll(profile);
                std::this_thread::sleep_for(1ms);
            }
        });
        std::this_thread::sleep_for(1500ms);
        CHECK(step.finish() == mib(100).count);
        CHECK(world().has_logged("needed 300M"));
    }
}

// Slurm adds the fraction from the task's rusage to the whole seconds that we give. In the first
// case its rusage can be 0.998 s, as our own children are counted with the task.
TEST_CASE("TotalCPU gains whole seconds only from orphans, whoever polls last") {
    struct Times {
        Microseconds reaped;
        Microseconds in_cgroup;
        std::uint64_t whole_seconds;
    };
    const Times times = GENERATE(Times{1002ms, 1010ms, 0}, Times{600ms, 3700ms, 3});
    world().set_need(mib(100));
    world().helper = HELPER;
    fake::Step step(1);
    world().children_user_time += times.reaped;
    const std::string stat = "user_usec " + std::to_string(times.in_cgroup.count()) + "\n";
    for (const std::string folder : {"user", "user/task_0"}) {
        world().tree.write("fs/job_1/step_0/" + folder + "/cpu.stat", stat + "system_usec 0\n");
    }
    step.end_tasks([&](const slurm::Account& account) {
        CHECK(account.user_seconds == times.whole_seconds);
        world().set_need(mib(50));
        std::jthread([&] { step.poll(false); }).join();
        CHECK(account.user_seconds == times.whole_seconds);
    });
    step.unload_plugins();
    step.run_epilog();
}

TEST_CASE("the accounting plugin stands down if Slurm's struct has changed") {
    world().set_need(mib(100));
    world().helper = HELPER;
    world().account_size += 8;
    const std::uint64_t max_rss = fake::Step(2).finish();
    world().account_size -= 8;
    CHECK(max_rss == INFINITE64);
    CHECK(world().has_logged("accounting stands down"));
}

// A helper costs more than all the rest, so most of the steps meet the failure to start one.
TEST_CASE("25,000 steps leave nothing behind", "[long]") {
    world().set_need(mib(100));
    std::optional<Holdings> early;
    int wrong = 0;
    for (int step = 1; step <= 25'000; ++step) {
        world().helper = step % 500 == 0 ? HELPER : fake::missing_helper;
        const std::uint32_t tasks = step % 10 == 0 ? fake::most_tasks : 1;
        const Bytes each_task = mib(100) * (fake::most_tasks / tasks);
        if (fake::Step(tasks).finish() != each_task.count) ++wrong;
        if (step == 1000) early.emplace();
    }
    const Holdings late;
    CHECK(wrong == 0);
    CHECK(late.descriptors == early->descriptors);
    CHECK(late.heap < early->heap + kib(23));  // under a byte a step
}

TEST_CASE("a step of thirty days holds no more at its end than after five", "[long]") {
    world().set_need(mib(100));
    world().helper = HELPER;
    fake::Step step(fake::most_tasks, "min_interval=1h");
    const auto pass = [&](Milliseconds time) {
        world().skip_until = Clock::now() + time;
        while (Clock::now() < world().skip_until.load()) std::this_thread::sleep_for(50ms);
        std::this_thread::sleep_for(1s);
        step.poll(false);
    };
    pass(5 * 24h);
    const Holdings early;
    pass(25 * 24h);
    CHECK(Holdings().heap < early.heap + kib(64));
    CHECK(Holdings().descriptors <= early.descriptors + 3);  // a helper's, if it was restarting
    CHECK(step.finish() == mib(100).count);
}
