#include "common/kernel/stat_flush.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

// Gives these readings in turn.
struct ScriptedCgroup final : Cgroup {
    std::vector<MemoryReading> readings;
    std::size_t taken = 0;

    Result<MemoryReading> memory() override { return readings.at(taken++); }
    bool changed_since(const MemoryReading& /*earlier*/) override { return true; }
    [[nodiscard]] std::optional<CpuTime> cpu() const override { return std::nullopt; }
    [[nodiscard]] CgroupDetails details() const override { return {}; }
    [[nodiscard]] std::optional<std::uint64_t> oom_kills() const override { return std::nullopt; }
};

struct InsideJob {
    TempTree tree;
    ScriptedCgroup cgroup;
    MemoryReading before;

    InsideJob() {
        tree.write("proc/self/mountinfo",
                   fmt::format("30 24 0:26 / {} rw - cgroup2 cgroup2 rw\n", tree / "fs"));
        tree.write(fmt::format("proc/{}/cgroup", getpid()), "0::/job_1/step_0/slurm\n");
        before.charged = before.held.anonymous = mib(5);
        before.peak = mib(5);
    }

    [[nodiscard]] StatFlush flush_of(const std::string& job) const {
        return {CgroupFinder(tree / "proc"), tree / ("fs/" + job)};
    }
};

long own_faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

}  // namespace

TEST_CASE_METHOD(InsideJob, "a memory.stat that missed a rise or a spike is read again") {
    MemoryReading stuck = before;
    const int counter = GENERATE(0, 1, 2);
    if (counter == 0) stuck.charged = mib(4000);
    if (counter == 1) stuck.peak = mib(4000);
    if (counter == 2) stuck.recent_peak = mib(4000);
    MemoryReading flushed = before;
    flushed.faults = 1'000'000;
    cgroup.readings = {stuck, flushed};

    const auto reading = flush_of("job_1").read(cgroup, before);
    CHECK(reading.value().faults == flushed.faults);
    CHECK(reading.value().recent_peak == stuck.recent_peak);
}

TEST_CASE_METHOD(InsideJob, "a memory.stat that follows the charge, or only lags, is read once") {
    MemoryReading now = before;
    if (GENERATE(false, true)) {
        now.charged = now.held.anonymous = mib(4000);
    } else {
        now.charged += pages(64);
    }
    cgroup.readings = {now};
    CHECK(flush_of("job_1").read(cgroup, before).value() == now);
}

TEST_CASE_METHOD(InsideJob, "a memory.stat left behind by the read before is read again") {
    // That read raced with the change, so it had both the old memory.stat and the new charge.
    const auto [listed, charged] = GENERATE(std::pair(4000U, 40U), std::pair(40U, 4000U));
    before.held.anonymous = mib(listed);
    before.charged = mib(charged);
    MemoryReading flushed = before;
    flushed.held.anonymous = mib(charged);
    cgroup.readings = {before, flushed};
    CHECK(flush_of("job_1").read(cgroup, before).value() == flushed);
}

TEST_CASE_METHOD(InsideJob, "swap, zswap, cache and a charge that is moving are no mismatch") {
    MemoryReading now = before;
    now.held.anonymous = mib(4000);
    now.held.swap = mib(9000);
    now.held.cache = mib(2000);
    now.zswap = mib(3000);
    now.drift = mib(GENERATE(0U, 5000U));
    now.charged = mib(9000) - now.drift;
    cgroup.readings = {now};
    CHECK(flush_of("job_1").read(cgroup, before).value() == now);
}

TEST_CASE_METHOD(InsideJob, "a mismatch that no flush cures is tried again only when it is new") {
    const MemoryReading matching = before;
    before.charged = mib(4000);
    MemoryReading larger = before;
    larger.charged = mib(8000);

    StatFlush flush = flush_of("job_1");
    const auto reads_of = [&](const MemoryReading& reading) {
        cgroup.readings = {reading, reading};
        cgroup.taken = 0;
        CHECK(flush.read(cgroup, reading).value() == reading);
        return cgroup.taken;
    };
    CHECK(reads_of(before) == 2);
    CHECK(reads_of(before) == 1);
    CHECK(reads_of(larger) == 2);
    CHECK(reads_of(matching) == 1);
    CHECK(reads_of(before) == 2);
}

TEST_CASE_METHOD(InsideJob, "no flush is tried for a cgroup that we are not in") {
    MemoryReading stuck = before;
    stuck.charged = mib(4000);
    cgroup.readings = {stuck};
    CHECK(flush_of(GENERATE("job_", "job_2")).read(cgroup, before).value() == stuck);
}

TEST_CASE_METHOD(InsideJob, "a forced flush makes more changes than the kernel lets pass") {
    const StatFlush flush = flush_of("job_1");
    const long faults = own_faults();
    flush.force();
    CHECK(own_faults() - faults > 64 * sysconf(_SC_NPROCESSORS_ONLN));
}
