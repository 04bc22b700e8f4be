#include "plugins/spank/options.hpp"

#include <csignal>

#include "common/slurm/file_pattern.hpp"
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

TEST_CASE("--mem-report adds text and a file up, and no takes both back") {
    UserOptions options;
    REQUIRE(apply_report_option(options, GENERATE("", "(null)", "yes")));
    REQUIRE(apply_report_option(options, "./no"));
    CHECK(options.report == true);
    CHECK(options.report_file == "./no");

    REQUIRE(apply_report_option(options, GENERATE("no", "No", "off", "none", "0")));
    CHECK(options.report == false);
    CHECK_FALSE(options.reports());
}

TEST_CASE("--mem-report knows the standard streams, and refuses other descriptors") {
    for (const char* name : {"-", "/dev/stdout", "/dev//stdout", "/dev/fd/1", "/proc/self/fd/1"}) {
        CHECK(standard_stream(name) == 1);
    }
    CHECK(standard_stream("/dev/stderr") == 2);
    CHECK_FALSE(standard_stream("stdout"));

    UserOptions options;
    for (const char* name : {"/dev/fd/63", "/dev/tty", "/dev/stdin", "/proc/self/fd/3", "logs/"}) {
        CHECK(mentions(apply_report_option(options, name).error().message, "name of a FILE"));
    }
}

TEST_CASE("options survive the environment, also as Highwater 1.0 wrote them") {
    const UserOptions options =
        GENERATE(UserOptions{}, UserOptions{false, {}, WarnOption{90, {}}, {}},
                 UserOptions{true, "a,b\n.json", WarnOption{80, SIGUSR1}, 100ms});
    CHECK(parse_options_text(options_text(options)) == options);
    CHECK(parse_options_text("1,0ms,80:10") == UserOptions{true, {}, WarnOption{80, SIGUSR1}, {}});
}

TEST_CASE("a report's file name expands as --output does") {
    PatternValues values{{}, "0", "ada", 1, 4};
    values.job.id = 123;
    values.job.node = "n1";
    values.job.name = "42";
    values.job.array_id = 120;
    values.job.array_task = 13;
    CHECK(expand_pattern("%j.%s-%N_%A_%a", values) == "123.0-n1_120_13");
    CHECK(expand_pattern("%5j %5N %J %%j %q 100%", values) == "00123 n1 123.0 %j %q 100%");
    CHECK(expand_pattern("%5x %u %n %2t %b %r", values) == "42 ada 1 04 3 0");
    CHECK(names_the_node(GENERATE("m-%N.json", "m-%n.json", "m-%t.json")));
    CHECK_FALSE(names_the_node("m-%%N.json"));
}
