#include <fmt/core.h>

#include "cli/leak/job_count.hpp"
#include "cli/leak/report.hpp"
#include "cli/leak/sample_file.hpp"
#include "cli/leak/table.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/health/series.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;
using namespace highwater::leak;

namespace {

using Samples = std::vector<Sample>;

Samples made_up(std::uint64_t seed, double leak) {
    Samples samples;
    for (const Point& point : series::daemon(seed, leak)) {
        Sample& sample = samples.emplace_back();
        sample.jobs = point.x;
        sample.resident = point.y;
    }
    return samples;
}

// Every 100 jobs and 10 minutes, to 5000 jobs.
Samples exactly(double (*kib_after)(double jobs)) {
    Samples samples;
    for (int jobs = 0; jobs <= 5000; jobs += 100) {
        Sample& sample = samples.emplace_back();
        sample.jobs = jobs;
        sample.time = 6.0 * jobs;
        sample.resident = 1024 * kib_after(jobs);
    }
    return samples;
}

Diagnosis judged(const Samples& samples, const Criteria& criteria = {}) {
    return diagnose(samples, criteria).value();
}

struct Tally {
    int false_leaks = 0;
    int found = 0;
    int covered = 0;
};

Tally tally(std::uint64_t first_seed, std::uint64_t count) {
    Tally sum;
    for (std::uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
        sum.false_leaks += judged(made_up(seed, 0)).verdict == Verdict::leaking ? 1 : 0;
        const Diagnosis leaky = judged(made_up(seed, 1024));
        if (leaky.verdict != Verdict::leaking) continue;
        ++sum.found;
        const Rate rate = leaky.deciding().trend.rate.value_or(Rate{});
        sum.covered += rate.low <= 1024 && 1024 <= rate.high ? 1 : 0;
    }
    return sum;
}

}  // namespace

TEST_CASE("under 1% of plateaus are called leaks, and 95% of leaks of 1 KiB a job are found") {
    const Tally sum = tally(500'000, 1000);
    CHECK(sum.false_leaks < 10);
    CHECK(sum.found >= 950);
    CHECK(sum.covered >= 0.93 * sum.found);  // 95%, less three standard errors
}

TEST_CASE("the rates in the manual", "[.rates]") {
    const Tally sum = tally(7'000'000, 10'000);
    fmt::print("of 10000: {} false leaks; {} leaks found, {} with the truth in their interval\n",
               sum.false_leaks, sum.found, sum.covered);
    CHECK(sum.false_leaks < 100);
    CHECK(sum.found >= 9500);
}

TEST_CASE("four readings over 400 jobs are too early to tell") {
    const TempTree tree;
    tree.write("t.csv", "jobs,rss_kib\n0,6252\n100,13500\n200,15276\n400,17092\n");
    CHECK(headline(judged(load_samples(tree / "t.csv").value())) ==
          "too early to tell; it needs about 4 more samples and 1600 more jobs");
}

TEST_CASE("a rate that rounds up to ten has the digits of ten") {
    CHECK(mentions(headline(judged(exactly([](double jobs) { return 9000 + 9.998 * jobs; }))),
                   "leaking 10.0K a job"));
}

TEST_CASE("growth that levels off is no leak") {
    const auto verdict = [](double (*kib)(double)) { return judged(exactly(kib)).verdict; };
    CHECK(verdict([](double) { return 9000.0; }) == Verdict::steady);
    CHECK(verdict([](double jobs) { return 9000 - jobs; }) == Verdict::steady);
    CHECK(verdict([](double jobs) { return 6000 + 5 * std::min(jobs, 1500.0); }) ==
          Verdict::steady);
    CHECK(verdict([](double jobs) { return 6000 + 5 * std::min(jobs, 4500.0); }) ==
          Verdict::warming_up);
    CHECK(verdict([](double jobs) { return 20000 - 14000 * std::exp(-jobs / 2500); }) ==
          Verdict::warming_up);
    CHECK(verdict([](double jobs) { return 6252 + 2600 * std::log(1 + jobs / 7); }) ==
          Verdict::warming_up);
    CHECK(verdict([](double jobs) { return jobs < 3000 ? 9000.0 : 17000.0; }) != Verdict::leaking);
}

TEST_CASE("a leak has a rate without the warm-up, and a time when it reaches the limit") {
    Criteria criteria;
    criteria.limit = kib(36'000);
    Diagnosis found = judged(
        exactly([](double jobs) { return 16000 - 10000 * std::exp(-jobs / 400) + 2 * jobs; }),
        criteria);
    REQUIRE(found.verdict == Verdict::leaking);
    CHECK(std::abs(found.deciding().trend.rate.value_or(Rate{}).estimate - 2048) < 60);
    const Forecast forecast = found.forecast.value_or(Forecast{});
    CHECK(std::abs(forecast.jobs.value_or(0) - 5000) < 150);
    CHECK(std::abs(forecast.seconds.value_or(0) - 30000) < 900);

    found.subject = "<a&b>";
    const std::string picture = draw_runs({&found});
    CHECK(mentions(picture, "stroke-dasharray"));
    CHECK_FALSE(mentions(picture, "<a&b>"));
}

TEST_CASE("a leak that speeds up, or comes in steps of a huge page, is still a leak") {
    CHECK(judged(exactly([](double jobs) { return 9000 + jobs * jobs / 1000; })).verdict ==
          Verdict::leaking);
    CHECK(judged(exactly([](double jobs) {
              return 9000 + 2048 * std::floor(jobs / 450);
          })).verdict == Verdict::leaking);
}

TEST_CASE("a large daemon that has so far risen evenly by little is not called steady") {
    Criteria criteria;
    criteria.axis = Axis::time;
    const Samples samples = exactly([](double jobs) { return 1.5e6 + jobs / 25; });
    CHECK(judged(samples, criteria).verdict == Verdict::too_early);
}

TEST_CASE("only the latest run of a daemon is judged") {
    Samples samples = exactly([](double jobs) { return 9000 + 4 * jobs; });
    for (Sample& sample : samples) sample.pid = 70;
    samples.push_back(samples.front());
    samples.back().pid = 71;

    const Diagnosis found = judged(samples);
    CHECK(found.verdict == Verdict::too_early);
    CHECK(found.restarts == 1);
    CHECK(mentions(report_text(found, {}), "The run before it was leaking."));
}

TEST_CASE("a plugin is blamed only for the leak that it adds") {
    const Samples flat = made_up(1, 0);
    const Samples leaky = made_up(2, 4096);
    const auto blame = [](const Samples& with, const Samples& without) {
        return compare(with, without, {}).value().plugin;
    };
    CHECK(blame(leaky, flat) == PluginVerdict::adds_a_leak);
    CHECK(blame(made_up(3, 16384), leaky) == PluginVerdict::adds_a_leak);
    CHECK(blame(made_up(4, 4096), leaky) == PluginVerdict::adds_no_leak);
    CHECK(blame(exactly([](double) { return 9000.0; }), flat) == PluginVerdict::adds_no_leak);
    CHECK(blame(leaky, {flat.begin(), flat.begin() + 4}) == PluginVerdict::too_early);
}

TEST_CASE("saved samples come back as they were, and nobody else's file is touched") {
    const TempTree tree;
    tree.write("mine.csv", "jobs,rss_kib\n0,6252\n");
    Sample sample;
    sample.time = 1'700'000'000.25;
    sample.pid = 812;
    sample.private_size = 6252 * 1024;
    {
        auto saved = SampleFile::open(tree / "saved.csv").value();
        REQUIRE(saved.add(sample));
        CHECK(mentions(SampleFile::open(tree / "saved.csv").error().message, "is writing"));
    }
    REQUIRE(SampleFile::open(tree / "saved.csv").value().add(sample));
    CHECK(load_samples(tree / "saved.csv").value() == Samples{sample, sample});
    CHECK(mentions(SampleFile::open(tree / "mine.csv").error().message, "not written by --save"));
}

TEST_CASE("jobs are counted as their folders arrive") {
    const TempTree tree(
        {{"jobs/7/record.json", ""}, {"jobs/8/record.json", ""}, {"jobs/8.run-1/record.json", ""}});
    const double now = in_seconds(wall_now().time_since_epoch()) + 1;
    CHECK(count_in_state_folder(tree.root(), now - 600, now).value() == 2);
    CHECK(count_in_state_folder(tree.root(), now, now + 60).value() == 0);
}

TEST_CASE("before a verdict, the growth is given, with a warning if the limit comes first") {
    const auto report = [](const char* table, std::optional<Bytes> limit) {
        Criteria criteria;
        criteria.limit = limit;
        const Diagnosis found = judged(parse_table(table).value(), criteria);
        CHECK(found.verdict == Verdict::too_early);
        return report_text(found, {});
    };
    // 431 MiB a minute, and five more samples and eight more minutes are needed: 986 + 8 * 431.
    const char* const timed = "seconds,rss_mib\n0,124\n60,503\n120,986\n";
    const char* const growth = "So far it has grown by 862M, from 124M to 986M: 25.3G an hour.";
    CHECK(mentions(report(timed, gib(2)), growth));
    CHECK(
        mentions(report(timed, gib(2)), "Warning: at this rate it reaches 2.00G in 2m27s, before"));
    CHECK(mentions(report(timed, mib(4433)), "Warning"));
    CHECK_FALSE(mentions(report(timed, mib(4435)), "Warning"));
    CHECK(mentions(report(timed, mib(900)), "is past 900M already"));
    CHECK(mentions(report(timed, std::nullopt), "it holds 4.33G before a verdict"));

    CHECK(mentions(report("jobs,rss_mib\n0,124\n100,503\n200,986\n", gib(2)),
                   "reaches 2.00G in 247 more jobs"));
    // The samples that are lacking take longer than the ten minutes.
    CHECK(mentions(report("hours,rss_mib\n0,124\n1,503\n2,986\n", gib(2)), "2.00G in 2h27m"));
    // No job has ended, and the limit is the one that --save wrote.
    CHECK(mentions(report("seconds,jobs,rss_mib,limit_mib\n0,7,124,2048\n120,7,986,2048\n", {}),
                   "2.00G in 2m27s"));
    CHECK_FALSE(mentions(report("seconds,rss_mib\n0,986\n60,124\n", mib(1)), "Warning"));
}

TEST_CASE("every verdict comes with the growth so far") {
    const Samples flat = exactly([](double) { return 9000.0; });
    const Samples warming = exactly([](double jobs) { return 6144 + 5 * std::min(jobs, 4096.0); });
    const Samples leaky = exactly([](double jobs) { return 10240 + 4.096 * jobs; });
    CHECK(mentions(report_text(judged(flat), {}), "So far it has not grown."));
    CHECK(mentions(report_text(judged(warming), {}), "grown by 20M, from 6M to 26M"));
    CHECK(mentions(report_text(compare(leaky, flat, {}).value(), {}), "from 10M to 30M"));
    CHECK(mentions(report_json(judged(warming)), "\"growth_bytes\": 20971520,"));
}
