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
