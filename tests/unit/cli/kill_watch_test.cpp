#include "cli/run/kill_watch.hpp"

#include <sys/wait.h>

#include <csignal>

#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

// The victims when the command dd, with pid 7, ends by SIGKILL as the cgroup counts one kill.
std::vector<OomVictim> victims_after(const run::TreeChanges& changes) {
    const TempTree tree;
    tree.write("job/memory.events", "oom_kill 0\n");
    run::Place place;
    place.own_cgroup = CgroupPath{CgroupVersion::v2, tree / "job", tree / "job"};
    run::KillWatch watch(place);

    tree.write("job/memory.events", "oom_kill 1\n");
    watch.add(changes);
    watch.note_outcome({7, {'d', 'd'}, W_EXITCODE(0, SIGKILL), {}, {}});
    Usage usage;
    watch.describe(usage);
    return usage.oom_victims;
}

run::TreeChanges ended_as(const char* name, bool before_exec) {
    run::TreeChanges changes;
    auto& ended = changes.ended.emplace_back();
    ended.pid = 7;
    ended.last.name = name;
    ended.ours = ended.last.only_forked = before_exec;
    return changes;
}

}  // namespace

TEST_CASE("a killed command is named, though no sample saw it after its exec") {
    for (const auto& changes : {run::TreeChanges{}, ended_as("highwater", true)}) {
        const auto victims = victims_after(changes);
        REQUIRE(victims.size() == 1);
        CHECK(victims[0].pid == 7);
        CHECK(victims[0].name == "dd");
    }
}

TEST_CASE("a killed command that a sample saw is listed once, by the name that it had then") {
    const auto victims = victims_after(ended_as("solver", false));
    REQUIRE(victims.size() == 1);
    CHECK(victims[0].name == "solver");
}
