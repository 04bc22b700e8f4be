#include "common/settings.hpp"

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("settings are read beside Slurm's own options") {
    Settings settings;
    const auto errors = apply_gather_params(
        settings, "UsePss,Interval=0.5s,OverMemoryKill,pss=No,keep_size=1G,headroom=25%");
    CHECK(errors.empty());
    CHECK(settings.interval == 500ms);
    CHECK_FALSE(settings.pss);
    CHECK(settings.keep.size == gib(1));
    CHECK(settings.headroom_percent == 25);
}

TEST_CASE("a bad setting is named, and its default stays") {
    const std::string token =
        GENERATE("interval=soon", "interval=-1", "interval=nan", "interval=0", "interval",
                 "interval=1e400", "dir=relative", "dir=/", "pss=maybe", "intervall=1s");
    Settings settings;
    const auto errors = apply_gather_params(settings, token);
    REQUIRE(errors.size() == 1);
    CHECK(mentions(errors[0].message, "'" + token + "'"));
    CHECK(settings.interval == Settings{}.interval);
    CHECK(settings.dir == Settings{}.dir);
    CHECK(settings.pss);
}

TEST_CASE("%n in a folder stands for the node") {
    Settings settings;
    REQUIRE(apply_setting(settings, "dir=/run/%n/%n/"));
    CHECK(for_node(settings, "a%n").dir == "/run/a%n/a%n");
}
