#include "common/base/worker.hpp"

#include <future>

#include "common/base/oom_shield.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

Wakeup sleep_on() { return {}; }

}  // namespace

TEST_CASE("callers give up on a stuck worker, which does their work when it can") {
    Worker worker("test", sleep_on, [](const std::string&) {});
    std::promise<void> thaw;
    int done = 0;

    CHECK_FALSE(worker.call([stuck = thaw.get_future().share()] { stuck.wait(); }, 10ms));
    CHECK(worker.overdue());
    CHECK_FALSE(worker.call([&] { ++done; }, 10ms));

    thaw.set_value();
    REQUIRE(worker.call([&] { ++done; }, 1min));
    CHECK(done == 2);
    CHECK_FALSE(worker.overdue());
}

TEST_CASE("an exception on the worker's thread is logged, and goes no further") {
    std::string logged;
    Worker worker("test", sleep_on, [&](const std::string& line) { logged = line; });
    REQUIRE(worker.call([] { throw std::runtime_error("oops"); }, 1min));
    CHECK(mentions(logged, "oops"));
}

TEST_CASE("slurmstepd cannot be killed while any of our threads works, unless the site says so") {
    const std::string score = GENERATE("-999\n", "-1000\n", "0\n", "-99\n");
    const TempTree tree(std::map<std::string, std::string>{{"score", score}});
    const auto score_is = [&](const std::string& text) {
        return text_of(tree / "score").starts_with(text);
    };
    OomShield shield((tree / "score").c_str());
    {
        const std::lock_guard first(shield);
        { const std::lock_guard second(shield); }
        CHECK(score_is(score == "-999\n" ? "-1000\n" : score));
    }
    CHECK(score_is(score));
}
