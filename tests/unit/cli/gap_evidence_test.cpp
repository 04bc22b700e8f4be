#include "cli/run/gap_evidence.hpp"

#include <fmt/core.h>

#include "cli/run/node_huge_pages.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;

namespace {

// A job's cgroup with one long-lived process in it, sampled as `highwater run` does. Sizes are MiB.
class SampledJob {
public:
    SampledJob() { process_.now.has_memory = true; }

    struct Seen {
        std::uint64_t cgroup = 0;
        std::uint64_t process = 0;
        std::uint64_t its_peak = 0;
        std::uint64_t unseen_tool = 0;   // started and ended since the last sample
        std::uint64_t lazily_freed = 0;  // in the process, but not in the cgroup's figure
    };

    // The child shares all that the process has, and stays idle.
    void fork() {
        run::Process& child = tree_.processes().emplace_back(getpid(), true);
        child.now = process_.now;
        child.now.peak = child.now.anonymous;
        child.now.only_forked = true;
    }

    void sample(const Seen& seen) {
        process_.now.anonymous = mib(seen.process);
        keep_larger(process_.now.peak, mib(std::max(seen.process, seen.its_peak)));
        run::TreeChanges changes;
        changes.unseen_faults = mib(seen.unseen_tool).count / pages(1).count;
        keep_larger(largest_reaped_, mib(seen.unseen_tool));

        Sample next = latest_;
        next.memory.held.anonymous = mib(seen.cgroup);
        next.memory.lazily_freed = mib(seen.lazily_freed);
        evidence_.add(std::exchange(latest_, next), next, tree_, changes);
        for (run::Process& process : tree_.processes()) process.before = process.now;
    }

    [[nodiscard]] ProcessEvidence found() const {
        return evidence_.summary(largest_reaped_).evidence;
    }

private:
    run::ProcessTree tree_;
    run::Process& process_ = tree_.processes().emplace_back(getpid(), true);
    run::GapEvidence evidence_{NodeTraits{}};
    Sample latest_;
    Bytes largest_reaped_;
};

run::NodeHugePages node_with(int faults, int collapsed, int mapped, bool exact = true) {
    return run::parse_node_huge_pages(
        fmt::format("nr_anon_transparent_hugepages {}\n{}pgfault 9\nthp_fault_alloc "
                    "{}\nthp_collapse_alloc {}\n",
                    mapped, exact ? "nr_swapcached 0\n" : "", faults, collapsed));
}

}  // namespace

TEST_CASE("a tool that is caught as it exits is not added to the next") {
    SampledJob job;
    job.sample({.cgroup = 1, .process = 1});
    job.sample({.cgroup = 74, .process = 1, .unseen_tool = 73});
    job.sample({.cgroup = 1, .process = 1, .unseen_tool = 73});
    CHECK(job.found().resident == mib(74));
    CHECK(job.found().resident + job.found().orphans >= mib(147));  // the high bound
}

TEST_CASE("a spike that ends between the readings of the cgroup and the process counts once") {
    SampledJob job;
    job.sample({.cgroup = 40, .process = 40});
    job.sample({.cgroup = 240, .process = 40, .its_peak = 240});
    CHECK(job.found().resident == mib(240));
    CHECK(job.found().largest.value().size == mib(240));
}

TEST_CASE("growth between the readings of the cgroup and the process is part of the spike") {
    SampledJob job;
    job.sample({.cgroup = 40, .process = 40});
    if (GENERATE(false, true)) job.fork();
    job.sample({.cgroup = 120, .process = GENERATE(120U, 150U)});
    job.sample({.cgroup = 214, .process = GENERATE(232U, 240U)});
    job.sample({.cgroup = 40, .process = 40, .its_peak = 240});
    CHECK(job.found().resident == mib(240));
    CHECK(job.found().largest.value().size == mib(240));
}

TEST_CASE("what a growing process shows beyond the cgroup for another reason is not added") {
    SampledJob job;
    job.sample({.cgroup = 100, .process = 100});
    SECTION("a child shares its pages") {
        job.fork();
        job.sample({.cgroup = 150, .process = 150});
        job.sample({.cgroup = 200, .process = 200});
    }
    SECTION("it has lazily freed some") {
        job.sample({.cgroup = 200, .process = 280, .lazily_freed = 80});
    }
    CHECK(job.found().resident == mib(200));
}

TEST_CASE("a tool's peak comes on top of what stays, whether or not a process shows that") {
    for (const std::uint64_t shown : {100U, 0U}) {
        SampledJob job;
        job.sample({.cgroup = 100, .process = shown});
        job.sample({.cgroup = 100, .process = shown, .unseen_tool = 73});
        CHECK(job.found().resident == mib(173));
    }
}

TEST_CASE("where the cgroup counts huge page faults late, the node's count tells how many more") {
    const auto [on_node, truth] =
        GENERATE(table<std::uint64_t, std::uint64_t>({{0, 0}, {20, 20}, {900, 32}}));
    Sample start;
    start.memory.huge_faults = start.node_huge_faults.before = 0;
    Sample end = start;
    end.node_huge_faults.after = on_node;
    run::TreeChanges changes;
    changes.faults = changes.unseen_faults = 100;

    run::GapEvidence evidence({.fault_lag = huge_pages(32)});
    evidence.add(start, end, {}, changes);
    const ProcessEvidence found = evidence.summary(mib(500)).evidence;
    CHECK(found.resident == huge_pages(truth) + pages(100 - truth));
    CHECK(found.by_faults == found.resident);
}

TEST_CASE("a command that peaks and ends in one gap is not added to what it held before") {
    Sample start;
    start.memory.held.anonymous = mib(40);
    run::TreeChanges changes;
    changes.unseen_faults = 200;  // any of which may have been a huge one
    changes.ended.emplace_back().last.anonymous = mib(40);
    changes.ended.emplace_back().ours = true;

    run::GapEvidence evidence{NodeTraits{}};
    evidence.add(start, {}, {}, changes);
    CHECK(evidence.summary(mib(240)).evidence.resident == mib(240));
}

TEST_CASE("the node gave up the huge pages that it made and no longer has") {
    const auto under_way = static_cast<std::uint64_t>(sysconf(_SC_NPROCESSORS_ONLN));
    const run::NodeHugePages start = node_with(10, 0, 400);
    CHECK(unmapped_between(start, node_with(18, 0, 408)) == 0U);
    CHECK(unmapped_between(start, node_with(68, 0, 408)) == 50 + under_way);
    CHECK(unmapped_between(start, node_with(60, 50, 450)) == 50 + under_way);
    CHECK(unmapped_between(start, node_with(10, 0, 401)) == 0U);
    CHECK_FALSE(unmapped_between(node_with(10, 0, 400, false), node_with(18, 0, 408, false)));
    CHECK_FALSE(unmapped_between(start, run::parse_node_huge_pages("")));
}

TEST_CASE("huge pages that other programs keep are not taken for those of an ended command") {
    Sample start;
    start.node_huge_faults.before = 0;
    Sample end;
    end.node_huge_faults.after = 58;
    run::ProcessTree tree;
    tree.processes().emplace_back(getpid(), true);  // the sampler, which never reads itself
    run::TreeChanges changes;
    changes.unseen_faults = 100;

    std::optional<std::uint64_t> unmapped = 50;
    std::uint64_t taken_for_its_own = 58;
    SECTION("it had some of them") { taken_for_its_own = 50; }
    SECTION("it had none") { unmapped = taken_for_its_own = 0; }
    SECTION("more were given up than made") { unmapped = 900; }
    SECTION("the kernel does not say") { unmapped.reset(); }
    SECTION("it is still exiting") { tree.processes().emplace_back(getppid(), true); }
    SECTION("a new process may have them") { changes.started_any = true; }

    run::GapEvidence evidence{NodeTraits{}};
    evidence.add(start, end, tree, changes, unmapped);
    const ProcessEvidence found = evidence.summary(mib(500)).evidence;
    CHECK(found.resident == huge_pages(taken_for_its_own) + pages(100 - taken_for_its_own));
    CHECK(found.resident + found.orphans == huge_pages(58) + pages(42));  // the high bound
}
