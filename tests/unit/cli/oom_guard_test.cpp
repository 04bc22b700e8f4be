#include "cli/run/oom_guard.hpp"

#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

TEST_CASE("samples wait for a second after each new OOM event, and not for an old one") {
    const TempTree tree;
    tree.write("job/memory.events", "max 9\noom 3\noom_kill 3\n");
    run::Place place;
    place.own_cgroup = CgroupPath{CgroupVersion::v2, tree / "job", tree / "job"};
    run::OomGuard guard(place);
    const auto start = Clock::now();

    tree.write("job/memory.events", "max 90\noom 3\noom_kill 3\n");
    CHECK_FALSE(guard.must_wait(start));

    tree.write("job/memory.events",
               GENERATE("max 91\noom 4\noom_kill 3\n", "max 90\noom 3\noom_kill 4\n"));
    CHECK(guard.must_wait(start));
    CHECK(guard.must_wait(start + 999ms));
    CHECK_FALSE(guard.must_wait(start + 1s));
}

TEST_CASE("on v1, samples wait after a kill in a task that joined later") {
    const TempTree tree;
    tree.write("job/memory.oom_control", "under_oom 0\noom_kill 0\n");
    run::Place place;
    place.cgroups.emplace().job = {CgroupVersion::v1, tree / "job", tree / "job"};
    run::OomGuard guard(place);

    tree.write("job/step_0/task_1/memory.oom_control", "under_oom 0\noom_kill 0\n");
    guard.find_cgroups();
    CHECK_FALSE(guard.must_wait(Clock::now()));
    tree.write("job/step_0/task_1/memory.oom_control", "under_oom 0\noom_kill 1\n");
    CHECK(guard.must_wait(Clock::now()));
}
