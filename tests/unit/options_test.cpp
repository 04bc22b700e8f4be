#include "plugins/spank/options.hpp"

#include <csignal>

#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("--mem-warn takes a percentage and a signal as Slurm spells them") {
    const WarnOption warn = parse_warn_option(GENERATE("80:USR1", "80%:sigusr1", "80:10")).value();
    CHECK(warn.percent == 80);
    CHECK(warn.signal == SIGUSR1);
    CHECK_FALSE(parse_warn_option("100").value().signal);
}

TEST_CASE("a bad value is refused with the accepted form") {
    for (const char* value :
         {"", "0", "101", "-5", "8o", "80:", "80:NOPE", "80:0", "80:999", ":USR1"}) {
        CHECK(mentions(parse_warn_option(value).error().message, "PERCENT[:SIGNAL]"));
    }
    for (const char* value : {"", "0", "fast", "-1s", "2h", "1e3", "inf"}) {
        CHECK(mentions(parse_interval_option(value).error().message, "such as 100ms"));
    }
}

TEST_CASE("a report's file name expands as --output does") {
    const PatternValues values{123, "0", "n1", 120, 3};
    CHECK(expand_pattern("%j.%s-%N_%A_%a", values) == "123.0-n1_120_3");
    CHECK(expand_pattern("%5j %5N %J %%j %q 100%", values) == "00123 n1 123.0 %j %q 100%");
    CHECK(names_the_node("m-%N.json"));
    CHECK_FALSE(names_the_node("m-%%N.json"));
}
