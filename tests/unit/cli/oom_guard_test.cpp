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

TEST_CASE("on v1, samples wait after a kill in any task") {
    const TempTree tree;
    const auto set_kills = [&](const std::string& task, const std::string& count) {
        tree.write("job/step_0/" + task + "/memory.oom_control", "oom_kill " + count + "\n");
    };
    set_kills("task_0", "1");
    run::Place place;
    place.cgroups.emplace().job = {CgroupVersion::v1, tree / "job", tree / "job"};
    run::OomGuard guard(place);
    const auto now = Clock::now();

    set_kills("task_1", "0");
    guard.note_new_task();
    REQUIRE_FALSE(guard.must_wait(now));

    SECTION("one that joined later") { set_kills("task_1", "1"); }
    SECTION("just before another joins") {
        set_kills("task_0", "2");
        set_kills("task_2", "0");
        guard.note_new_task();
    }
    SECTION("before its cgroup has been found") {
        set_kills("task_2", "1");
        guard.note_new_task();
    }
    SECTION("while the count of an earlier victim's cgroup is lost") {
        tree.write("job/step_0/task_0/memory.oom_control", "");
        set_kills("task_1", "1");
    }
    CHECK(guard.must_wait(now));
    CHECK_FALSE(guard.must_wait(now + 1s));
}
