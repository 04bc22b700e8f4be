// --mem-retry: the option, the next size, and what scontrol says about a job.
#include "common/advice/retry.hpp"

#include "common/base/text.hpp"
#include "common/slurm/job_limits.hpp"
#include "common/slurm/work_name.hpp"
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

// Nodes "small" and "gpu1" have had jobs. "big" and "gpu2" are larger.
JobLimits cluster() {
    JobLimits limits{{}, ScontrolRecord("PartitionName=all MaxMemPerNode=UNLIMITED"), {}, {}, {}};
    for (const char* node : {
             "small RealMemory=1000 AvailableFeatures=old Partitions=all",
             "big RealMemory=9100 MemSpecLimit=100 AvailableFeatures=new Partitions=other,all",
             "gpu1 RealMemory=2000 Gres=gpu:2 AvailableFeatures=old,ib Partitions=all",
             "gpu2 RealMemory=4000 Gres=gpu:2 AvailableFeatures=new,ib Partitions=all",
             "planned RealMemory=50000 State=FUTURE Partitions=all",
             "elsewhere RealMemory=60000 Partitions=other",
         }) {
        limits.nodes.emplace_back(std::string("CPUTot=8 NodeName=") + node);
    }
    return limits;
}

Bytes most_for(const JobLimits& limits, const std::string& job, const char* node = "small") {
    return limits.most_for_each(1, ScontrolRecord(job + " UserId=u(1) Account=lab"), node);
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
    CHECK(next_size({.grows = true, .before = mib(2000)}, killed_at(1500)) == mib(2000));
    CHECK(next_size({.grows = true, .before = mib(2000)}, killed_at(2000)) == mib(4000));
    CHECK(mentions(refusal({.before = mib(2000)}, killed_at(300, 100)), "restarted 100 times"));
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
    const ScontrolRecord job(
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
    CHECK(request_of(job, Per::node) == MemoryOption{Per::cpu, mib(1536)});
    CHECK(request_update(job, "9", {Per::cpu, gib(3)}).back() == "MinMemoryCPU=3072");
}

TEST_CASE("a request for each GPU keeps its form, and one for a whole node has none") {
    const ScontrolRecord job("JobId=9\n   MinMemoryNode=0\n   MemPerTres=gres/gpu:100\n");
    CHECK(request_of(job, Per::node) == MemoryOption{Per::gpu, mib(100)});
    CHECK(request_update(job, "9", {Per::gpu, mib(200)}).back() == "MemPerTres=gres/gpu:200");
    CHECK_FALSE(request_of(ScontrolRecord("JobId=9\n   MinMemoryNode=0\n"), Per::node));
}

TEST_CASE("DefMemPerGPU does not pass for the request of a job that has --mem") {
    const ScontrolRecord job(
        "JobId=9\n   MinMemoryNode=40M\n   MemPerTres=gpu:100\n   TresPerNode=gres:gpu:1\n");
    CHECK(request_of(job, Per::node) == MemoryOption{Per::node, mib(40)});
    CHECK(request_of(job, Per::gpu) == MemoryOption{Per::gpu, mib(100)});
    CHECK(joined(request_update(job, "9", {Per::gpu, mib(200)}), " ") ==
          "update JobId=9 TresPerNode=gres:gpu:1 MemPerTres=gres:gpu:200");
}

TEST_CASE("a job can grow as far as the largest nodes that suit it") {
    const JobLimits limits = cluster();
    CHECK(most_for(limits, "") == mib(9000));
    CHECK(most_for(limits, "TresPerTask=cpu=2") == mib(9000));
    CHECK(most_for(limits, "NumNodes=2") == mib(4000));
    CHECK(most_for(limits, "ExcNodeList=big,gpu[2-3]") == mib(2000));
    CHECK(most_for(limits, "ReqNodeList=small") == mib(1000));
    CHECK(most_for(limits, "Reservation=course") == mib(1000));
    CHECK(most_for(limits, "Features=old") == mib(2000));
    CHECK(most_for(limits, "Features=ib", "gpu1") == mib(4000));
    CHECK(most_for(limits, "TresPerNode=gres/gpu:1", "gpu1") == mib(4000));
    CHECK(limits.most_for_each(7, ScontrolRecord("NumCPUs=7"), "small") == mib(1285));
}

TEST_CASE("every limit of accounting that binds one job bounds its retry") {
    JobLimits limits = cluster();
    limits.associations = {
        ScontrolRecord("Account=root UserName= Partition= ParentAccount= GrpTRES=mem=N(0)"),
        ScontrolRecord("Account=faculty UserName= Partition= ParentAccount=root(1) "
                       "GrpTRES=cpu=N(2),mem=3000(40) MaxTRESPJ=mem=10"),
        ScontrolRecord("Account=lab UserName= Partition= ParentAccount=faculty(2)"),
        ScontrolRecord("Account=other UserName= Partition= GrpTRES=mem=5(0)"),
        ScontrolRecord("Account=lab UserName=u(1) Partition= MaxTRESPJ=mem=3500")};
    CHECK(most_for(limits, "") == mib(3000));
    CHECK(most_for(limits, "NumNodes=2") == mib(1500));

    for (const std::string key : {"GrpTRES", "MaxTRESPJ", "MaxTRESPN", "MaxTRESPU", "MaxTRESPA"}) {
        limits.qos = {ScontrolRecord("QOS=normal(1) " + key + "=cpu=N(1),mem=100(30)")};
        CHECK(most_for(limits, "") == mib(100));
    }
    limits.qos = {ScontrolRecord("QOS=large(2) GrpTRES=mem=8000(0)")};
    CHECK(most_for(limits, "") == mib(3500));
}

TEST_CASE("a request is not lowered past a QOS's minimum that it meets") {
    const std::vector minimums{mib(1000), gib(200)};
    CHECK(least_for_each(1, mib(999), minimums) == Bytes{});
    CHECK(least_for_each(1, gib(8), minimums) == mib(1000));
    CHECK(least_for_each(3, gib(8), minimums) == mib(334));
    CHECK(least_for_each(4, gib(64), minimums) == gib(50));
}

TEST_CASE("a job of Snakemake's Slurm executor goes by its rule") {
    CHECK(work_name("0b1c", "rule_align_wildcards_liver") == "rule_align");
    CHECK(work_name("0b1c", "rule_merge") == "rule_merge");
    CHECK(work_name("sim", "my sweep") == "sim");
    CHECK(comment_on_line("sbatch --comment rule_merge -A lab") == "rule_merge");
    CHECK(comment_on_line("sbatch --comment=rule_merge") == "rule_merge");
    CHECK(comment_on_line("sbatch --comment").empty());
}

TEST_CASE("a lost or deferred answer of slurmctld is asked for again, and a refusal is not") {
    for (const char* text :
         {"Unexpected message received for job 311", "Connection reset by peer", "Broken pipe",
          "Message receive failure", "Unexpected missing socket error", "Read would block",
          "Unable to contact slurm controller (connect failure)",
          "Rate limit exceeded, please retry later", "Header lengths are longer than data received",
          "Job can not be altered now, try again later"}) {
        CAPTURE(text);
        CHECK(is_transient(Error{text}));
    }
    for (const char* text :
         {"Invalid job id specified", "Job is pending execution", "Job has already finished",
          "Requested operation is presently disabled", "Unspecified error",
          "Access/permission denied", "Memory specification can not be satisfied"}) {
        CAPTURE(text);
        CHECK_FALSE(is_transient(Error{text}));
    }
}
