// --mem-retry: the option, the next size, and what scontrol says about a job.
#include "common/advice/retry.hpp"

#include "common/slurm/scontrol.hpp"
#include "plugins/spank/options.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;

namespace {

KilledRun killed_at(std::uint64_t asked, unsigned restarts = 0) {
    return {{Per::node, mib(asked)}, {}, mib(8000), restarts};
}

Bytes next_size(const RetryPolicy& policy, const KilledRun& run) {
    return next_request(policy, run, 5).value().size;
}

std::string refusal(const RetryPolicy& policy, const KilledRun& run) {
    const auto next = next_request(policy, run, 5);
    return next ? "" : next.error().message;
}

}  // namespace

TEST_CASE("a retry asks for the advice, and at least double") {
    KilledRun run = killed_at(100);
    CHECK(next_size({.grows = true}, run) == mib(200));
    run.advised = mib(370);
    CHECK(next_size({.grows = true}, run) == mib(370));
}

TEST_CASE("a job is tried at its ceiling before it is given up") {
    const RetryPolicy capped{.grows = true, .max = mib(300)};
    CHECK(next_size(capped, killed_at(200)) == mib(300));
    CHECK(mentions(refusal(capped, killed_at(300)), "MAX"));

    const RetryPolicy beyond_site{.grows = true, .max = gib(1000)};
    CHECK(next_size(beyond_site, killed_at(5000)) == mib(8000));
    CHECK(mentions(refusal(beyond_site, killed_at(8000)), "allow no more"));
}

TEST_CASE("the tries are bounded, and the last is at a MAX that the user gave") {
    CHECK(next_size({.grows = true, .max = mib(6000)}, killed_at(100, 4)) == mib(6000));
    CHECK(next_size({.grows = true}, killed_at(100, 4)) == mib(200));
    CHECK(mentions(refusal({.grows = true}, killed_at(100, 5)), "restarted 5 times"));
}

TEST_CASE("a job that was lowered gets its request back, and no more unless it asked") {
    CHECK(next_size({.before = mib(2000)}, killed_at(300, 9)) == mib(2000));
    CHECK(next_size({.before = mib(2000)}, killed_at(1500)) == mib(2000));
    CHECK(mentions(refusal({.before = mib(2000)}, killed_at(2000)), "all that it asked for"));
    CHECK(next_size({.grows = true, .before = mib(2000)}, killed_at(1500)) == mib(3000));
    CHECK(next_size({.grows = true, .max = mib(500), .before = mib(2000)}, killed_at(300)) ==
          mib(2000));
}

TEST_CASE("a policy is found among a user's words, and keeps none of them") {
    const RetryPolicy policy{true, gib(8), mib(2000), true};
    CHECK(policy_in("my sweep " + policy_word(policy) + " again") == policy);
    CHECK_FALSE(policy_in("grow,max=8G").wanted());
    CHECK(policy_word(policy_in("highwater-retry:grow,max=$(id),x=1 highwater-retry:before=1G")) ==
          "highwater-retry:grow,before=1G");
}

TEST_CASE("--mem-retry takes a size as --mem does") {
    RetryPolicy policy;
    REQUIRE(apply_retry_option(policy, "64GB"));
    CHECK(policy == RetryPolicy{.grows = true, .max = gib(64)});
    REQUIRE(apply_retry_option(policy, ""));
    CHECK(policy == RetryPolicy{.grows = true});
    REQUIRE(apply_retry_option(policy, "No"));
    CHECK_FALSE(policy.wanted());
    for (const char* bad : {"3", "-5G", "1G;id", "0G", "lots", "99999999999999999999T"}) {
        CHECK(mentions(apply_retry_option(policy, bad).error().message, "such as 500M"));
    }
    CHECK(parse_auto_option("no-retry") == AutoSizing::without_retry);
    CHECK_FALSE(parse_auto_option("2G"));
}

TEST_CASE("a job's name and comment do not pass for its other fields") {
    const Shown job(
        "JobId=9 ArrayJobId=8 ArrayTaskId=3 JobName=a Restarts=7 MinMemoryNode=1T\n"
        "   Requeue=1 Restarts=2 BatchFlag=1\n"
        "   NumNodes=2-4 Features=(null)\n"
        "   MinCPUsNode=1 MinMemoryCPU=1.50G MinTmpDiskNode=0\n"
        "   Comment=see StdOut=/other \n"
        "   StdOut=/home/my work/out\n");
    CHECK(facts_of(job).restart_count == 2U);
    CHECK(facts_of(job).array_task == 3U);
    CHECK(job.number("NumNodes") == 2U);
    CHECK(job.word("Features").empty());
    CHECK(job.line("StdOut") == "/home/my work/out");
    CHECK(request_of(job) == MemoryOption{Per::cpu, mib(1536)});
    CHECK(request_update(job, {Per::cpu, gib(3)}) == "MinMemoryCPU=3072");
}

TEST_CASE("a request for each GPU keeps its form, and one for a whole node has none") {
    const Shown job("JobId=9\n   MinMemoryNode=0\n   MemPerTres=gres/gpu:100\n");
    CHECK(request_of(job) == MemoryOption{Per::gpu, mib(100)});
    CHECK(request_update(job, {Per::gpu, mib(200)}) == "MemPerTres=gres/gpu:200");
    CHECK_FALSE(request_of(Shown("JobId=9\n   MinMemoryNode=0\n")));
}
