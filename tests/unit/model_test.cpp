#include <array>

#include "tests/unit/catch.hpp"
#include "tests/unit/seeded.hpp"
#include "tests/unit/simulated_job.hpp"

using namespace highwater;
using simulated::Counter;
using simulated::Job;
using simulated::Kernel;

namespace {

Counter any_counter() { return GENERATE(Counter::none, Counter::lifetime, Counter::restartable); }
Kernel any_kernel() { return {any_counter(), GENERATE(false, true)}; }

void check_exact(const Job& job, std::uint64_t size) {
    REQUIRE(job.truth() == mib(size));
    CHECK(job.need().estimate == mib(size));
    CHECK(job.need().low <= mib(size));
    CHECK(job.need().high >= mib(size));
}

void check_never_low(const Job& job) {
    CHECK(job.need().low <= job.truth());
    CHECK(job.need().estimate >= job.truth());
    CHECK(job.need().high >= job.need().estimate);
}

}  // namespace

TEST_CASE("a spike between two samples is found") {
    check_exact(Job(any_kernel()).touch(50).sample().spike(400).sample(), 450);
}

TEST_CASE("a task that exits before its first sample keeps its peak") {
    check_exact(Job(any_kernel()).spike(300).sample(), 300);
}

TEST_CASE("cache is no part of the need, nor with the probe of the high bound") {
    const Kernel kernel = any_kernel();
    Job job(kernel);
    check_exact(job.touch(50).sample().write(200).sample().write(300).sample(), 50);

    // Without it, a peak could have come and gone in the room that cache filled within one gap.
    const bool peak_counter_decides = !kernel.probe && kernel.peak != Counter::none;
    CHECK(job.need().high == mib(peak_counter_decides ? 50 + 300 : 50));
}

TEST_CASE("a peak that is in no process's mark is within the high bound") {
    Job job({GENERATE(Counter::lifetime, Counter::restartable), GENERATE(false, true)});
    job.touch(20).write(150).sample().write(150).sample();
    SECTION("taken by fallocate") { job.fallocate_briefly(180); }
    SECTION("followed by exec") { job.spike(180).exec(); }
    REQUIRE(job.sample().truth() == mib(200));
    CHECK(job.need().high >= mib(200));
}

TEST_CASE("a locked file that the kernel has left on its file lists is within the high bound") {
    Estimator estimator({}, {});
    ProbeReading probe;
    probe.locked_files = mib(60);
    probe.peaks.emplace();
    probe.peaks->held = probe.peaks->unevictable = mib(40);
    probe.peaks->cache = mib(200);
    probe.peaks->charged = mib(240);
    estimator.add({}, probe, {});
    CHECK(estimator.peak({}).need.high == mib(60));
}

TEST_CASE("on a node of 64 CPUs, pipes that fill and empty between two samples are found") {
    Estimator estimator({}, {.noise = mib(16)});
    ProbeReading probe;
    probe.peaks.emplace();
    probe.peaks->held = mib(40);
    probe.peaks->uncached = probe.peaks->charged = mib(90);
    estimator.add({}, probe, {});
    CHECK(estimator.peak({}).need.estimate == mib(90));
}

TEST_CASE("faults that an old kernel has yet to count are within the high bound") {
    Sample after;
    after.memory.faults = 60;
    after.memory.huge_faults = 60;
    Estimator estimator({}, {.fault_lag = huge_pages(32)});
    estimator.add(after, std::nullopt, {});
    CHECK(estimator.peak({}).need.high == huge_pages(60 + 32));
}

TEST_CASE("a process's own faults bear out those that an old kernel has yet to count") {
    Sample after;
    after.memory.faults = 66;
    after.memory.huge_faults = 66;
    Estimator estimator({}, {.fault_lag = huge_pages(32)});
    estimator.add(after, std::nullopt, {.exits_heard = true});
    ProcessEvidence processes;
    processes.resident = processes.largest.emplace().size = huge_pages(90);

    // With fewer faults, the rest of its mark was a mapped file.
    processes.by_faults = huge_pages(GENERATE(90U, 70U));
    CHECK(estimator.peak(processes).need.estimate == processes.by_faults);
}

TEST_CASE("a process's mark finds a spike in huge pages of shared memory") {
    Sample after;
    after.memory.faults = 100;
    after.memory.huge_faults = 0;
    Estimator estimator({}, {.huge_shared = true});
    estimator.add(after, std::nullopt, {.exits_heard = true});
    ProcessEvidence processes;
    processes.resident = processes.largest.emplace().size = huge_pages(100);
    CHECK(estimator.peak(processes).need.estimate == huge_pages(100));
}

TEST_CASE("a spike into a cgroup full of cache is found") {
    Job job(any_kernel(), 500);
    job.touch(50).write(900).sample().spike(300);
    SECTION("when the cache stays evicted") { check_exact(job.sample(), 350); }
    SECTION("when the cache fills up again") { check_exact(job.write(900).sample(), 350); }
}

TEST_CASE("a spike below an earlier peak of cache is found") {
    Job job(any_kernel());
    check_exact(job.touch(50).write(600).sample().remove(600).sample().spike(300).sample(), 350);
}

TEST_CASE("a spike is found where a file is deleted before it and written anew after it") {
    Job job(any_kernel());
    check_exact(job.touch(40).write(230).sample().remove(230).spike(200).write(230).sample(), 240);
}

TEST_CASE("a file that is written and deleted between samples is no spike") {
    check_exact(Job(any_kernel()).touch(50).sample().write(400).remove(400).sample(), 50);
}

TEST_CASE("the same in tmpfs is one") {
    const Kernel kernel = any_kernel();
    Job job(kernel);
    job.touch(50).sample().fill_tmpfs_and_empty_it(400).sample();
    CHECK(job.need().high == mib(450));

    // Without either, nothing tells it from writing to a pipe.
    if (kernel.probe || kernel.peak != Counter::none) check_exact(job, 450);
}

TEST_CASE("cache that grows around a spike does not hide it") {
    check_exact(Job(any_kernel()).touch(50).sample().write(100).spike(300).write(500).sample(),
                350);
}

TEST_CASE("memory that is used over and over is not added up") {
    const Kernel kernel = any_kernel();
    Job job(kernel);
    job.touch(50).write(600).sample().remove(600).sample();
    for (int gap = 0; gap < 20; ++gap) {
        for (int round = 0; round < 100; ++round) job.spike(2);
        job.neighbour_exits(500).sample();
    }
    check_exact(job, 52);
    CHECK(job.need().high == mib(kernel.probe || kernel.peak == Counter::none ? 52 : 650));
}

TEST_CASE("tools that run at once, between two samples, are added up") {
    Job job(any_kernel());
    check_exact(job.touch(2).write(600).sample().remove(600).sample().run_tools(3, 70).sample(),
                212);
}

TEST_CASE("only the probe can tell that tools took turns") {
    const Kernel kernel = any_kernel();
    Job job(kernel);
    job.touch(2)
        .write(600)
        .sample()
        .remove(600)
        .sample()
        .run_tools(1, 70)
        .run_tools(1, 70)
        .sample();
    check_never_low(job);
    if (kernel.probe) check_exact(job, 72);
}

TEST_CASE("a step that takes little or no memory leaves the job's page faults to the others") {
    Job job({Counter::none, false});
    job.has_steps(GENERATE(1U, 2U)).touch(20).sample().sample().other_step_faults(90);
    const auto in_job = [&] { return job.sample().model().job().value().need; };
    SECTION("but not the high bound") {
        job.free(10);
        CHECK(in_job().estimate == mib(20));
        CHECK(in_job().high == mib(110));
    }
    SECTION("as when a batch step starts an srun") {
        job.spike(5);
        CHECK(in_job().estimate == mib(25));
        CHECK(in_job().high == mib(115));
    }
    SECTION("unless there are so many that each may have taken as little") {
        job.has_steps(19).spike(5);
        CHECK(in_job().estimate == mib(115));
    }
    SECTION("while one that took more may have had it at the same time") {
        job.spike(10);
        CHECK(in_job().estimate == mib(120));
    }
}

TEST_CASE("a spike ends between the readings of a step that seemed idle and of its job") {
    Job job({any_counter(), false});
    job.earlier_step_left_tmpfs(80).touch(50).sample();
    if (GENERATE(false, true)) job.touch(10).sample().free(10);
    const Need need = job.read_cgroups(30, 80).scan().sample().model().job().value().need;
    CHECK(need.estimate == mib(160));
    CHECK(need.high >= mib(160));
}

TEST_CASE("without exit records, every fault may have been part of one spike") {
    Job job({any_counter(), false, false});
    check_never_low(job.touch(50).write(600).sample().remove(600).spike(30).spike(90).sample());
}

TEST_CASE("lazily freed memory is no need only where a scan finds that it was left alone") {
    Job job(any_kernel());
    job.touch(220).sample().free_lazily(220).sample();
    SECTION("left alone") { check_exact(job.touch(120).sample().sample(), 220); }
    SECTION("reused") { check_exact(job.reuse(220).touch(220).sample().sample(), 440); }
    SECTION("reused, and then a spike") {
        check_exact(job.reuse(220).sample().spike(220).sample(), 440);
    }
    SECTION("reused too briefly for a scan") {
        check_exact(job.reuse(220).spike(220).sample(), 440);
    }
    SECTION("reused by a process that is too large to scan") {
        check_exact(job.without_pss().reuse(220).touch(220).sample().sample(), 440);
    }
    SECTION("left alone beside a spike, which looks the same") {
        check_never_low(job.spike(120).sample());
    }
}

TEST_CASE("a scan just before memory is lazily freed does not show that it was written again") {
    Job job({any_counter(), true});
    job.touch(20).read_cgroups(0).touch(40).scan().free_lazily(60).touch(10).read_cgroups(0);
    check_exact(job.touch(70).sample().sample(), 80);
    CHECK(job.model().job().value().need.estimate == mib(80));
}

TEST_CASE("memory that is lazily freed, reused and scanned between two samples is needed") {
    Job job(any_kernel());
    job.touch(20).sample().touch(200).free_lazily(220).reuse(220).scan().read_cgroups(0);
    SECTION("if the job then grows") { job.touch(100).read_cgroups(0); }
    SECTION("if it then has a spike") { job.spike(100).sample(); }
    check_exact(job, 320);
    CHECK(job.model().job().value().need.estimate == mib(320));
}

TEST_CASE("growth between reading the step and the job is not taken for reused memory") {
    Job job({any_counter(), true});
    job.touch(60).sample().free_lazily(60).sample().touch(10).read_cgroups(70).scan();
    check_exact(job.sample().sample(), 80);
    CHECK(job.model().job().value().need.estimate == mib(80));
}

TEST_CASE("memory is lazily freed, reused and given back between two samples") {
    Job job(any_kernel());
    job.write(300).sample().touch(220).free_lazily(220).reuse(220).spike(220).unmap_lazily_freed();
    check_exact(job.sample(), 440);
}

TEST_CASE("a scan that comes after lazily freed memory was unmapped does not clear it") {
    Job job(any_kernel());
    job.touch(220).sample().free_lazily(220).sample().reuse(220).touch(220).read_cgroups(0);
    check_exact(job.unmap_lazily_freed().scan().sample(), 440);
    CHECK(job.model().job().value().need.estimate == mib(440));
}

TEST_CASE("the probe's peak of two processes has all that they lazily freed") {
    // One process has 320 MiB and the other 300, of which they have lazily freed 220 and 200.
    const auto holding = [](std::uint64_t anonymous, std::uint64_t lazily_freed) {
        Sample sample;
        sample.memory.held.anonymous = mib(anonymous);
        sample.memory.held.cache = sample.memory.lazily_freed = mib(lazily_freed);
        sample.memory.faults = 1000;  // any of which may have been a huge one
        return sample;
    };
    const auto probed = [](std::uint64_t anonymous, std::uint64_t lazily_freed) {
        ProbeReading probe;
        probe.lazily_freed = mib(420);
        ProbePeaks& peaks = probe.peaks.emplace();
        peaks.held = mib(anonymous);
        peaks.cache = mib(lazily_freed);
        peaks.charged = peaks.held + peaks.cache;
        return probe;
    };
    Estimator estimator({}, {});
    Sample after;

    SECTION("if the next sample catches the first as it exits") {
        after = holding(100, 200);
        after.memory.held.cache += after.memory.unmapped_lazily_freed = mib(220);
    }
    SECTION("if the second did so between the readings of memory.stat and the probe") {
        estimator.add(holding(300, 220), probed(300, 220), {});
        after.memory.faults = 2000;
    }
    estimator.add(after, probed(200, 420), {});
    CHECK(estimator.peak({}).need.estimate == mib(620));
    CHECK(estimator.peak({}).need.high == mib(620));
}

TEST_CASE("cache is not taken for memory that is lazily freed over and over") {
    Job job({any_counter(), true});
    job.write(300).sample().touch(50).sample();
    for (int round = 0; round < 10; ++round) job.touch(40).free_lazily(40).unmap_lazily_freed();
    check_exact(job.sample(), 90);
}

TEST_CASE("a spike that ends while its sample is being read is not lost") {
    Sample during;
    during.memory.held.anonymous = mib(140);
    during.memory.drift = mib(140);
    during.memory.peak = during.memory.recent_peak = mib(150);
    during.memory.huge_faults = 0;
    Sample after;
    after.memory.faults = mib(10).count / pages(1).count;
    after.memory.huge_faults = 0;
    after.memory.peak = mib(150);
    after.memory.recent_peak = Bytes{};

    Estimator estimator(during, {});
    estimator.add(after, std::nullopt, {});
    CHECK(estimator.peak({}).need.estimate == mib(150));
}

TEST_CASE("pages in zswap count once, at their full size") {
    Sample swapped;
    swapped.memory.held.anonymous = mib(80);
    swapped.memory.held.swap = mib(120);
    swapped.memory.zswap = mib(40);
    swapped.memory.charged = mib(120);
    swapped.memory.peak = mib(120);
    swapped.memory.evicted = Bytes{};
    swapped.memory.huge_faults = 0;
    Sample later = swapped;
    later.memory.faults = huge_pages(50).count / pages(1).count;

    ProbeReading probe;
    probe.peaks = ProbePeaks{{}, mib(200), {}, mib(120), {}, mib(120), mib(120), mib(80)};
    Estimator estimator(swapped, {});
    estimator.add(later, GENERATE(false, true) ? std::optional(probe) : std::nullopt, {});
    CHECK(estimator.peak({}).need.estimate == mib(200));
    CHECK(estimator.peak({}).need.high == mib(200));
}

TEST_CASE("a peak that went to swap and ended between two samples is within the high bound") {
    Sample after;
    after.memory.peak = mib(150);
    after.memory.swap_peak = mib(50);
    Estimator estimator({}, {});
    estimator.add(after, std::nullopt, {.exits_heard = true});
    CHECK(estimator.peak({}).need.high == mib(200));
}

TEST_CASE("the pages of a process that is exiting do not show as cache") {
    Sample exiting;
    exiting.memory.held.cache = mib(305);
    exiting.memory.unmapped_huge = mib(200);
    exiting.memory.unmapped_lazily_freed = mib(100);
    CHECK(Estimator(exiting, {}).now().held.cache == mib(5));
}

TEST_CASE("a job keeps what the probe measured, and goes on by samples, once the probe has gone") {
    Job job({any_counter(), true});
    job.touch(50).sample().spike(100).sample();
    CHECK(job.model().step()->measured_by == MeasuredBy::probe);
    check_exact(job.detach_probe().sample(), 150);
    check_exact(job.spike(300).sample(), 350);
    CHECK(job.model().step()->measured_by == MeasuredBy::samples);
}

TEST_CASE("a probe that misses a release is disregarded, also for the time before") {
    Job job({any_counter(), true});
    job.blind_probe().touch(100).sample().spike(300).sample();
    CHECK_FALSE(job.model().probe_was_wrong());
    job.free(100).sample();
    CHECK(job.model().probe_was_wrong());
    CHECK(job.model().step()->measured_by == MeasuredBy::samples);
    check_exact(job, 400);
    CHECK(job.sample().model().step()->measured_by == MeasuredBy::samples);
}

TEST_CASE("whatever a process does and however seldom the samples come, its need is found") {
    const Kernel kernel = any_kernel();
    for (unsigned seed = 0; seed < 300; ++seed) {
        CAPTURE(seed);
        Seeded random(seed);
        Job job(kernel, 1000);
        for (int action = 0; action < 12; ++action) {
            const std::uint64_t size = 2 + random.up_to(60);
            const std::array choices{&Job::touch, &Job::free, &Job::spike, &Job::write,
                                     &Job::remove};
            (job.*choices.at(random.up_to(choices.size() - 1)))(size);
            if (random.up_to(3) == 0) job.write(2 + random.up_to(900)).sample();
        }
        job.write(100).sample();
        check_never_low(job);
        CHECK(job.need().estimate == job.truth());
        CHECK_FALSE(job.model().probe_was_wrong());
    }
}
