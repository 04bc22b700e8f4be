// highwater backtest, from a file's text to its sums.
#include <fmt/core.h>

#include <functional>

#include "cli/backtest/job_lines.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;
using namespace highwater::cli;

namespace {

// It asks for 8 GiB, starts at once, and takes an hour.
std::string line_of(int submit, std::uint64_t need_gib, std::string_view more = "") {
    return fmt::format(R"({{"name":"sim{0}","submit":{0},"start":{0},"end":{1},)"
                       R"("request_bytes":{2},"need_bytes":{3}{4}}})"
                       "\n",
                       submit, submit + 3600, gib(8).count, gib(need_gib).count, more);
}

std::string three_small_runs() { return line_of(0, 1) + line_of(0, 1) + line_of(0, 1); }

std::optional<Bytes> first_grant(const std::string& text) {
    return replay(parse_job_lines(text).value().jobs).front().size;
}

}  // namespace

TEST_CASE("a job sees only its owner's runs that had ended when it was submitted") {
    CHECK(first_grant(line_of(3601, 1) + three_small_runs()) < gib(3));
    CHECK(first_grant(line_of(3599, 1) + three_small_runs()) == gib(8));
    CHECK(first_grant(line_of(3601, 1, R"(,"user":"other")") + three_small_runs()) == gib(8));
    CHECK(first_grant(line_of(3601, 1, R"(,"cpus":4)") + three_small_runs()) == gib(8));
    CHECK(first_grant(line_of(3601, 1) + line_of(0, 0) + line_of(0, 0) + line_of(0, 0)) == gib(8));
}

TEST_CASE("a killed run wastes its grant, and runs again at its request") {
    const std::string text = three_small_runs() + line_of(4000, 6) + line_of(4000, 1);
    const auto jobs = parse_job_lines(text).value().jobs;
    const auto grants = replay(jobs);
    const Outcome outcome = outcome_of(jobs, grants);
    CHECK(outcome.lowered == 2);
    CHECK(outcome.killed == 1);
    CHECK(outcome.kept.at(static_cast<std::size_t>(Kept::too_few_runs)) == 3);
    CHECK(outcome.needed_gib_hours == 10);
    CHECK(outcome.requested_gib_hours == 40);
    CHECK(outcome.granted_gib_hours == 4 * 8 + 2 * ratio(*grants.back().size, gib(1)));
}

TEST_CASE("a line comes back with all its keys") {
    CHECK(with_grant(R"({"z": [1], "name": "a"})", Bytes{5}) ==
          R"({"z":[1],"name":"a","granted_bytes":5})");
    const auto job = parse_job_lines(line_of(7, 1)).value().jobs.front();
    CHECK(parse_job_lines(job_line(job)).value().jobs.front().ended == job.ended);
}

TEST_CASE("jobs that are written as lines and read again get the same grants and reasons") {
    const std::vector<std::function<void(ReplayedJob&)>> changes{
        [](ReplayedJob& job) { job.batch = false; },
        [](ReplayedJob& job) { job.run.measured = false; },
        [](ReplayedJob& job) { job.name = "wrap"; },  // its comment has named the work
        [](ReplayedJob& job) { job.run.idle = true; },
        [](ReplayedJob& job) { job.run.completed = job.run.job != 1; },
        [](ReplayedJob& job) {
            if (job.run.job != 1) return;
            job.run.completed = false;
            job.run.failed = true;
            job.request = job.run.request = gib(7);
        }};
    for (const auto& change : changes) {
        const std::string text =
            line_of(0, 3) + line_of(0, 1) + line_of(4000, 1) + line_of(4000, 1) + line_of(8000, 1);
        auto jobs = parse_job_lines(text).value().jobs;
        std::string lines;
        std::uint32_t id = 0;
        for (ReplayedJob& job : jobs) {
            job.run.job = ++id;
            change(job);
            lines += job_line(job) + "\n";
        }
        INFO(lines);
        const auto before = replay(jobs);
        const auto after = replay(parse_job_lines(lines).value().jobs);
        for (std::size_t at = 0; at < jobs.size(); ++at) {
            CHECK(after.at(at).size == before[at].size);
            CHECK(after.at(at).kept == before[at].kept);
        }
    }
}

TEST_CASE("a bad line is named, with its cure") {
    const auto error = [](const std::string& line) {
        return parse_job_lines(line_of(0, 1) + "\n" + line).error().message;
    };
    CHECK(mentions(error("name,submit"), "line 3: it is not a JSON object"));
    CHECK(mentions(error(R"({"name":"a"})"), R"("submit" is missing)"));
    CHECK(mentions(error(line_of(0, 1, R"(,"need_bytes":"2G")")), "a number of bytes"));
    CHECK(mentions(error(line_of(0, 1, R"(,"need_bytes":-1)")), "a number of bytes"));
    CHECK(mentions(error(line_of(0, 1, R"(,"end":1719302586000)")), "a number of seconds"));
    CHECK(mentions(error(line_of(0, 1, R"(,"stock_figure":"no")")), "true or false"));
    CHECK(mentions(error(line_of(9, 1, R"(,"end":8)")), "ends before it starts"));
    CHECK(mentions(error(line_of(0, 1, R"(,"end":")" + std::string(9000, 'x') + '"')),
                   R"("end" is a long string; give it as a number)"));
    CHECK(mentions(error(R"({"name":7})"), R"("name" is 7; give it as a string)"));
    CHECK(mentions(error(line_of(0, 1, R"(,"need_bytes":1e999)")), "a number too large"));
    CHECK(mentions(error(line_of(0, 1, R"(,"need_bytes":1e30)")), "from 0 to 1e+18"));
    CHECK(mentions(error(R"({"name":"a",})"), "see byte 13"));
    CHECK(mentions(error("{\"name\":\"caf\xE9\"}"), "save the file as UTF-8"));
    CHECK(mentions(error(std::string(100'000, '[')), "over 16 KiB"));
}
