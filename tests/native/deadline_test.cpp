// The deadlines that docs/architecture.md promises, as Slurm's threads meet them.

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "common/base/file.hpp"
#include "tests/native/fake_slurm.hpp"
#include "tests/native/fake_time.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;
using fake::StuckSampler;
using fake::time_taken_by;
using fake::time_until;
using fake::world;

namespace {

// An empty log, tasks of 100 MiB, and this program as the helper.
class SimulatedNode {
public:
    explicit SimulatedNode(const char* helper = fake::missing_helper) {
        world().set_need(mib(100));
        world().helper = helper;
        world().scans_requested = 0;
        world().tree.write("asleep", "Name:\thelper\nState:\tD (disk sleep)\n");
        world().tree.write("runnable", "Name:\thelper\nState:\tR (running)\n");
        world().writer_state = "asleep";
        const std::lock_guard lock(world().log_mutex);
        world().log.clear();
    }
    SimulatedNode(const SimulatedNode&) = delete;
    SimulatedNode& operator=(const SimulatedNode&) = delete;
    ~SimulatedNode() { world().writer_state = nullptr; }

private:
    fake::SimulatedTime time_;
};

// From a helper's first scan until it is given up.
Milliseconds time_until_helper_is_killed() {
    fake::Step step(1, "interval=100ms");
    time_until([] { return world().scans_requested == 1; });
    const Milliseconds time = time_until([] { return world().has_logged("stale"); });

    // No successor starts until the first is gone, so a second scan shows that it was killed.
    CHECK(world().scans_requested == 1);
    time_until([] { return world().scans_requested == 2; });
    CHECK(world().scans_requested == 2);
    step.finish();
    return time;
}

}  // namespace

TEST_CASE("a healthy sampler never makes Slurm wait out a deadline", "[deadlines]") {
    const SimulatedNode node;
    std::optional<fake::Step> step;
    CHECK(time_taken_by([&] { step.emplace(fake::most_tasks); }) == 0ms);
    CHECK(time_taken_by([&] { step->poll(false); }) == 0ms);
    CHECK(time_taken_by([&] { CHECK(step->finish() == mib(100).count); }) == 0ms);
}

TEST_CASE("the sampler leaves the job's memory alone for 1 s after an OOM event", "[deadlines]") {
    // Nothing happens, the job reaches its own limit, or it is killed for a limit further up.
    const std::string later = GENERATE("", "oom 4\noom_kill 3\n", "oom 3\noom_kill 4\n");
    const bool runs_out = !later.empty();
    const SimulatedNode node(HANGING_HELPER);
    const std::string events = "fs/job_1/memory.events";
    const std::string stat = "fs/job_1/step_0/user/memory.stat";
    world().tree.write(events, "oom 3\noom_kill 3\n");
    fake::Step step(1, "interval=100ms");
    time_until([] { return world().scans_requested == 1; });

    const Descriptor reads(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    REQUIRE(inotify_add_watch(reads.get(), (world().tree / stat).c_str(), IN_ACCESS) >= 0);
    if (runs_out) world().tree.write(events, later);
    const Milliseconds time = time_until([&] {
        int waiting = 0;
        return ioctl(reads.get(), FIONREAD, &waiting) == 0 && waiting > 0;
    });
    CHECK(time <= 1200ms);
    CHECK((time >= 1s) == runs_out);
    step.finish();
    std::filesystem::remove(world().tree / events);
}

TEST_CASE("a stuck sampler holds up one sstat for 0.4 s, and no later one", "[deadlines]") {
    const SimulatedNode node;
    fake::Step step(fake::most_tasks);
    {
        const StuckSampler stuck;
        StuckSampler::wait_until_it_hangs();
        CHECK(time_taken_by([&] { step.poll(false); }) == 400ms);
        fake::skip(1min);
        CHECK(time_taken_by([&] { step.poll(false); }) == 0ms);
    }
    step.finish();
}

TEST_CASE("a stuck sampler holds up a launch for 5 s", "[deadlines]") {
    const SimulatedNode node;
    std::optional<fake::Step> step;
    {
        const StuckSampler stuck;
        CHECK(time_taken_by([&] { step.emplace(fake::most_tasks); }) == 5s);
    }
    step->finish();
}

TEST_CASE("a stuck sampler holds up the exits of all tasks for 5 s in all", "[deadlines]") {
    const SimulatedNode node;
    fake::Step step(fake::most_tasks);
    {
        const StuckSampler stuck;
        StuckSampler::wait_until_it_hangs();
        CHECK(time_taken_by([&] { step.end_tasks(); }) == 5s);
    }
    CHECK(world().has_logged("stale"));
    step.unload_plugins();
}

TEST_CASE("a task that peaked while the sampler was stuck gets its charged peak", "[deadlines]") {
    const SimulatedNode node;
    fake::Step step(fake::most_tasks);
    const std::string counter = "fs/job_1/step_0/user/task_0/memory.peak";
    {
        const StuckSampler stuck;
        StuckSampler::wait_until_it_hangs();
        world().tree.write(counter, std::to_string(mib(700).count));
        CHECK(step.end_tasks() == mib(700).count);
        std::filesystem::remove(world().tree / counter);
    }
    step.unload_plugins();
}

TEST_CASE("a hook waits 2 s for the file system, and 10 s for a writer to start", "[deadlines]") {
    const bool starts = GENERATE(true, false);
    const Milliseconds deadline = starts ? 2s : 10s;
    const SimulatedNode node(starts ? HANGING_HELPER : SILENT_HELPER);
    fake::Step step(1);
    CHECK(time_taken_by([&] {
              step.end_tasks();
              step.unload_plugins();
          }) == deadline);
    CHECK(world().has_logged("in time"));
    CHECK(time_taken_by([&] { step.run_epilog(); }) == deadline);
}

TEST_CASE("a writer that is only short of CPU gets 20 s, and is no fault", "[deadlines]") {
    const SimulatedNode node(GENERATE(as<const char*>{}, HANGING_HELPER, SILENT_HELPER));
    world().writer_state = "runnable";
    fake::Step step(1);
    CHECK(time_taken_by([&] {
              step.end_tasks();
              step.unload_plugins();
          }) == 20s);
    CHECK(time_taken_by([&] { step.run_epilog(); }) == 20s);
    CHECK_FALSE(world().has_logged("check that folder"));
}

// The sampler first looks at a scan's progress after half a second, and then at each sample.
TEST_CASE("a helper that spends 3 s on one process is killed", "[deadlines]") {
    const SimulatedNode node(HANGING_HELPER);
    const Milliseconds time = time_until_helper_is_killed();
    CHECK(time >= 3s);
    CHECK(time <= 3s + 500ms + 2 * 100ms);
    CHECK(world().has_logged("process 4242"));
}

TEST_CASE("a helper that spends 10 s on anything else is killed", "[deadlines]") {
    const SimulatedNode node(SILENT_HELPER);
    const Milliseconds time = time_until_helper_is_killed();
    CHECK(time >= 10s - 100ms);  // the scan was asked for within the step before
    CHECK(time <= 10s + 100ms);
}
