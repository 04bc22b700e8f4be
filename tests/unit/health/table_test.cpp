#include "cli/leak/table.hpp"

#include <bit>

#include "cli/leak/diagnosis.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;
using namespace highwater::leak;
using namespace std::string_literals;

namespace {

std::vector<double> column_of(const std::string& table, Field field) {
    const auto samples = parse_table(table);
    INFO((samples ? "" : samples.error().message));
    REQUIRE(samples);
    std::vector<double> values;
    for (const Sample& sample : *samples) values.push_back((sample.*field).value_or(-1));
    return values;
}

std::string utf16_bytes(const std::u16string& text, std::endian order) {
    std::string bytes;
    for (const char16_t unit : text) {
        const auto low = static_cast<char>(unit & 0xffU);
        const auto high = static_cast<char>(unit >> 8U);
        bytes += order == std::endian::little ? std::string{low, high} : std::string{high, low};
    }
    return bytes;
}

}  // namespace

TEST_CASE("a table means the same however it was saved") {
    std::string wide = "\xFF\xFE";
    for (const char letter : "jobs\trss_kib\r\n0\t6252\r\n1000\t13500\r\n"s) wide += {letter, '\0'};
    const std::string quoted =
        "\"rss_kib\",\"note\",\"jobs\"\n\"6,252\",\"two\nlines, "
        "\"\"quoted\"\"\",0\n\"13,500\",,\"1,000\"\n";

    for (const std::string& table : std::vector<std::string>{
             "jobs,rss_kib\n0,6252\n1000,13500",
             "\xEF\xBB\xBFJobs;RSS_KiB\r\n0;6252\r\n;\r\n1000;13500\r\n\r\n",
             "slurmd on n1: rss against jobs\n\n JOBS \t RSS (KiB) \n0\t6252\n\n1000\t13500\n",
             "sep=;\njobs;rss_kib;\r0;6252,0;\r1.000;13.500,0;\r", quoted,
             "# jobs  VmRSS_kB\n     0      6252\n# lunch\n  1000     13500\n",
             "| jobs | rss_kib |\n|---|---|\n| 0 | 6\u00A0252 |\n| 1000 | 13'500 |\n",
             "jobs,rss_bytes\n1000,1.3824E+07\n500,NA\n0,6402048\n",
             "jobs, rss_kib, note\n0, \"6252\" , a 5\" disk\n1000, 13500, caf\xE9 \u00E9\n",
             "jobs,rss_kib\n0,6252\njobs,rss_kib\n1000,13500\n", wide}) {
        INFO(table);
        CHECK(column_of(table, &Sample::jobs) == std::vector<double>{0, 1000});
        CHECK(column_of(table, &Sample::resident) ==
              std::vector<double>{6252 * 1024, 13500 * 1024});
    }
}

TEST_CASE("times are read in the forms that logs and spreadsheets write") {
    for (const char* table :
         {"time,rss_kib\n1700000000,1\n1700005400,2",
          "time,rss_kib\n1700000000000,1\n1700005400000,2", "Hours;rss_kib\n0;1\n1,5;2",
          "time,rss_kib\n0:00:00,1\n1:30:00,2",
          "time,rss_kib\n2025-03-30T00:30:00+01:00,1\n2025-03-30T03:00:00+02:00,2",
          "timestamp,rss_kib\n3/13/2025 11:00 AM,1\n3/13/2025 12:30 PM,2",
          "Date;Time;rss_kib\n01.02.2025;23:00;1\n02.02.2025;00:30;2",
          "time,rss_kib\nSat Mar  1 10:00:00 CET 2025,1\nSat Mar  1 11:30:00 CET 2025,2"}) {
        INFO(table);
        const auto times = column_of(table, &Sample::time);
        CHECK(times.at(1) - times.at(0) == 5400);
    }
}

TEST_CASE("what is ambiguous or wrong in a table is refused, with its line") {
    for (const auto& [table, complaint] : std::vector<std::pair<std::string, std::string>>{
             {"", "line 1: no header"},
             {"0,6252\n100,13500\n", "line 1: no header"},
             {"title\njobs,rss\n0,6252\n", "line 2: 'rss' names no unit"},
             {"jobs,rss_kib,RSS KiB\n0,1,2\n", "line 1: 'RSS KiB' and 'rss_kib' are the same"},
             {"jobs,rss_kib\n", "line 1: no row"},
             {"jobs;rss_kib\n0;952\n\n100;13.500\n", "line 4: '13.500' could have a thousands"},
             {"jobs,rss_kib\n0,6252\n100,13,500\n", "line 3: '100,13,500' has more cells"},
             {"jobs,rss_kib\n0,6252\n100,-5\n", "line 3: '-5' is not a number"},
             {"jobs,rss_kib\n0,6252\n100,inf\n", "line 3: 'inf' is not a number"},
             {"jobs,rss_kib\n0,6252\nTotal,6252\n", "line 3: 'Total' is not a number"},
             {"jobs,rss_kib\n0,6252\n100;13500\n", "line 3: '100;13500' is not a row"},
             {"jobs,rss_kib\n0,\"6252\n100,13500\n9,9\n", "line 2: '0,\"6252' opens a quote"},
             {"jobs,rss_kib\n0,\"62\"52\n", "line 2: '0,\"62\"52' opens a quote"},
             {"jobs,rss_kib\n0,6 25\n", "line 2: '6 25' is not a number"},
             {"time,rss_kib\n2025-02-28 25:00,1\n", "line 2: '2025-02-28 25:00' is not a time"},
             {"PK\3\4\0"s, "line 1: it has a zero byte"},
             {"jobs,rss_kib\n0,6252\n100,13500\n10,6300\n", "line 4: the count of jobs goes back"},
             {"time,rss_kib\n01/02/2025,1\n02/02/2025,2\n",
              "line 2: '01/02/2025' could have the day"},
             {"time,rss_kib\n45717.35,1\n45718.35,2\n", "line 2: '45717.35' could be seconds or"},
             {"time,rss_kib\n2025-02-28,1\n2025-02-30,2\n", "line 3: '2025-02-30' is not a time"},
             {"jobs,rss_kib" + std::string(most_rows + 2, '\n'), "has over 250000 rows"}}) {
        const auto samples = parse_table(table);
        INFO(complaint);
        REQUIRE_FALSE(samples);
        INFO(samples.error().message);
        CHECK(mentions(samples.error().message, complaint));
    }
}

TEST_CASE("with a pid column, a count that starts again is a restart") {
    const auto samples = parse_table("pid,jobs,rss_kib\n70,0,6252\n70,100,13500\n71,10,6300\n");
    CHECK(diagnose(samples.value(), {}).value().restarts == 1);
}

TEST_CASE("UTF-16 is read in both byte orders, with or without its mark") {
    const std::u16string text = u"jobs;rss_kib;note\n0;6\u202F252;\U0001F600\n9;13\u2019500;\n";
    for (const std::u16string& table : {text, u'\uFEFF' + text}) {
        const std::string little = utf16_bytes(table, std::endian::little);
        for (const std::string& bytes :
             {little, utf16_bytes(table, std::endian::big), little + '\n'}) {
            CHECK(column_of(bytes, &Sample::resident) ==
                  std::vector<double>{6252 * 1024, 13500 * 1024});
        }
    }
}

TEST_CASE("broken UTF-16 is refused, and never read in part") {
    // Half of a surrogate pair, and a zero.
    for (const char16_t unit : {u'\xD83D', u'\0'}) {
        const std::u16string text = u"\uFEFFjobs;rss_kib;note\n0;1;"s + unit + u"\n9;2;\n";
        const auto samples = parse_table(utf16_bytes(text, std::endian::little));
        REQUIRE_FALSE(samples);
        CHECK(mentions(samples.error().message, "line 2: the file starts as UTF-16"));
    }
}

TEST_CASE("the CPU time that ps and top print is never taken for the clock") {
    for (const char* table :
         {"  PID     TIME RSS_KiB\n  812 00:00:03    6252\n  812 00:01:07   13500\n",
          "TIME,rss_kib\n0:03,6252\n1:07,13500\n", "time+ rss_kib\n0:03.21 6252\n1:07.90 13500\n",
          "pid,tty,time,rss_kib\n812,?,1-02:00:03,6252\n"}) {
        INFO(table);
        const auto samples = parse_table(table);
        REQUIRE_FALSE(samples);
        CHECK(mentions(samples.error().message, "CPU time"));
    }
    CHECK(column_of("jobs TIME rss_kib\n0 00:00:03 1\n9 00:01:07 2\n", &Sample::time) ==
          std::vector<double>{-1, -1});

    // Beside it, another column gives the clock. Under an hour, ps's ELAPSED is MM:SS.
    for (const char* table :
         {"ELAPSED TIME rss_kib\n30:00 00:00:03 1\n02:00:00 00:01:07 2\n",
          "TIME ELAPSED rss_kib\n00:00:03 1800 1\n00:01:07 7200 2\n",
          "time,TIME,rss_kib\n10:00,0:03,1\n11:30,1:07,2\n",
          "DATE,TIME,rss_kib\n2025-03-01 10:00,0:03,1\n2025-03-01 11:30,1:07,2\n",
          // And here TIME is no CPU time.
          "DATE,TIME,RSS_KIB\n2025-03-01,10:00,1\n2025-03-01,11:30,2\n",
          "TIME,RSS_KIB\n2025-03-01 10:00,1\n2025-03-01 11:30,2\n",
          "TIME,RSS_KIB\n0,1\n5400,2\n"}) {
        INFO(table);
        const auto times = column_of(table, &Sample::time);
        CHECK(times.at(1) - times.at(0) == 5400);
    }
}

TEST_CASE("a TIME that may be the clock or CPU time is refused, and read once it is renamed") {
    const auto samples = parse_table("TIME;RSS_KIB\n10:00:00;1\n11:30:00;2\n");
    CHECK(mentions(samples.error().message, "call this one timestamp if it is the clock"));
    CHECK(column_of("TIMESTAMP;RSS_KIB\n10:00:00;1\n11:30:00;2\n", &Sample::time) ==
          std::vector<double>{10 * 3600, 11.5 * 3600});
}

TEST_CASE("a date keeps its fraction of a second and its zone") {
    CHECK(column_of("time,rss_kib\n1970-01-02T00:00:00.250Z,1\n1970-01-02 01:00:01.5 +0100,1\n"
                    "1970-01-02 00:01 UTC,1\n1970-01-02 12:02 am,1\n1970-01-03,1\n",
                    &Sample::time) == std::vector<double>{86400.25, 86401.5, 86460, 86520, 172800});
}
