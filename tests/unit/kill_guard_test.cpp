#include "common/sampler/kill_guard.hpp"

#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

struct GuardedStepd {
    TempTree tree{{{"score", "-999\n"}}};
    OomShield shield{(tree / "score").c_str()};
    KillGuard guard{shield};
    Clock::time_point start = Clock::now();

    [[nodiscard]] bool is_shielded() const { return text_of(tree / "score").starts_with("-1000"); }
};

}  // namespace

TEST_CASE_METHOD(GuardedStepd, "slurmstepd is shielded through a kill, until its tasks are gone") {
    CHECK_FALSE(guard.pause_until(false, start));
    CHECK(is_shielded());

    // The kernel counts the event first, and then the kill.
    CHECK(guard.pause_until(true, start + 5s) == start + 6s);
    CHECK(guard.pause_until(true, start + 5100ms) == start + 6s);
    CHECK(is_shielded());
    CHECK_FALSE(guard.pause_until(false, start + 6s));
    CHECK(is_shielded());

    guard.note_last_task_ended();
    CHECK_FALSE(is_shielded());
    CHECK_FALSE(guard.pause_until(false, start + 7s));
    CHECK_FALSE(is_shielded());
}

TEST_CASE_METHOD(GuardedStepd, "slurmstepd can be killed while its job keeps running out") {
    guard.pause_until(false, start);
    guard.pause_until(true, start + 5s);
    CHECK(guard.pause_until(true, start + 6s) == start + 6100ms);
    CHECK_FALSE(is_shielded());
    CHECK_FALSE(guard.pause_until(true, start + 6100ms));
    CHECK_FALSE(is_shielded());

    CHECK_FALSE(guard.pause_until(false, start + 6200ms));
    CHECK(is_shielded());
}

TEST_CASE_METHOD(GuardedStepd, "slurmstepd is left killable where OOM events cannot be seen") {
    CHECK_FALSE(guard.pause_until(std::nullopt, start));
    CHECK_FALSE(is_shielded());
}
