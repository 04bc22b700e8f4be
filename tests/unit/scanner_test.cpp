#include "helper/scanner.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>
#include <thread>

#include "common/model/process_model.hpp"
#include "common/model/scan_schedule.hpp"
#include "common/sampler/wire.hpp"
#include "helper/numa.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

struct Node {
    TempTree tree{{{"task/cgroup.procs", "9\n10\n"}, {"task/inner/cgroup.procs", "11\n12\n"}}};
    pid_t stepd = 9;
    Scanner scanner{-1, stepd, tree.root()};
    ScanRequest request{{{0, tree / "task", 0}}, {}, true, false};

    void add(pid_t pid, Bytes resident, Bytes pss, std::string_view children = "") const {
        const auto write = [&](const std::string& file, const std::string& text) {
            tree.write(fmt::format("{}/{}", pid, file), text);
        };
        write("stat", fmt::format("{} (p) S 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 0 4096 {} "
                                  "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n",
                                  pid, resident.count / pages(1).count));
        write("io", "rchar: 1\nwchar: 2\n");
        write("comm", "p\n");
        write("status", fmt::format("RssAnon: {} kB\n", resident.count / 1024));
        write("smaps_rollup", fmt::format("Pss: {} kB\n", pss.count / 1024));
        write(fmt::format("task/{}/children", pid), std::string(children));
    }

    // A fork of slurmstepd that has not called exec yet.
    void add_copy_of_stepd(pid_t pid, Bytes resident) const {
        add(pid, resident, resident);
        tree.write(fmt::format("{}/stat", pid),
                   fmt::format("{} (slurmstepd) S 1 1 1 0 0 64 0 0 0 0 0 0 0 0 0 0 1 0 0 4096 {} "
                               "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n",
                               pid, resident.count / pages(1).count));
    }
};

}  // namespace

TEST_CASE_METHOD(Node,
                 "a scan sums a cgroup's processes, but not slurmstepd or one that has ended") {
    add(stepd, mib(9), mib(9));
    add(10, mib(200), mib(100));
    add(11, mib(200), mib(120));
    const ScanReply reply = scanner.scan(request);
    CHECK(reply.targets.at(0).totals.pss == mib(220));
    CHECK(reply.targets.at(0).pids == std::vector<pid_t>{10, 11});
    CHECK(reply.largest.at(0).pid == 11);

    std::string received = wire::frame(reply);
    const auto copy = wire::read<ScanReply>(wire::next_frame(received).value());
    CHECK(copy.value().largest.at(0).pss == mib(120));
    CHECK(received.empty());
}

TEST_CASE("a change during a scan is weighed against the PSS, however many processes share it") {
    CHECK(could_skew_pss(mib(3), mib(200)));
    CHECK_FALSE(could_skew_pss(mib(1), mib(20)));
    CHECK_FALSE(could_skew_pss(mib(15), mib(1600)));
}

TEST_CASE_METHOD(Node, "a task does not count while it is still a copy of slurmstepd") {
    request.targets[0].root = 10;
    add_copy_of_stepd(10, mib(1));
    add_copy_of_stepd(11, mib(1));
    CHECK(scanner.scan(request).targets.at(0).pids == std::vector<pid_t>{11});
}

TEST_CASE_METHOD(Node, "a task that waits for its launch does not unsettle the others' PSS") {
    request.targets[0].root = 10;
    add_copy_of_stepd(10, mib(6));
    add(11, mib(200), mib(100));
    add(12, mib(200), mib(100));
    const ScanReply reply = scanner.scan(request);
    CHECK(reply.targets.at(0).totals.pss == mib(200));
    CHECK_FALSE(reply.sharing_changed);
}

TEST_CASE_METHOD(Node, "a scan is unsettled if a process maps shared pages before its own turn") {
    // A process that once hung a helper stays on the list for minutes after it has ended.
    request.avoid = GENERATE(std::vector<pid_t>{}, std::vector<pid_t>{99});
    const bool maps = GENERATE(true, false);
    add(10, mib(200), mib(200));
    tree.write("10/stat", fmt::format("10 (java) S 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 0 4096 {} "
                                      "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n",
                                      mib(200).count / pages(1).count));
    add(11, maps ? mib(10) : mib(210), mib(110));

    // A scan opens these two files of a JVM in turn. As FIFOs, they hold it at the first process.
    REQUIRE(mkfifo((tree / "10/cmdline").c_str(), 0600) == 0);
    REQUIRE(mkfifo((tree / "10/environ").c_str(), 0600) == 0);
    const std::jthread meanwhile([&] {
        std::ofstream(tree / "10/cmdline").close();
        add(11, mib(210), mib(110));
        std::ofstream(tree / "10/environ").close();
    });
    CHECK(scanner.scan(request).sharing_changed == maps);
}

TEST_CASE_METHOD(Node, "without a cgroup, a task is its root's descendants") {
    add(20, mib(1), mib(1), "21 ");
    add(21, mib(1), mib(1), "22 ");
    add(22, gib(8), mib(1));
    request.targets = {{0, "", 20}};
    const TargetScan task = scanner.scan(request).targets.at(0);
    CHECK(task.pids == std::vector<pid_t>{20, 21, 22});
    CHECK(task.totals.needed == mib(3));
}

TEST_CASE_METHOD(Node, "a process too large or too stuck for PSS is described by its counters") {
    const bool stuck = GENERATE(true, false);
    const Bytes size = stuck ? mib(100) : gib(8);
    add(10, size, mib(1));
    add(11, mib(5), mib(5));
    if (stuck) request.avoid = {10};

    const ScanReply reply = scanner.scan(request);
    const ProcessTotals& totals = reply.targets.at(0).totals;
    CHECK_FALSE(totals.pss);
    CHECK(totals.needed == size + mib(5));
    CHECK(totals.complete == !stuck);
    CHECK(reply.largest.at(0).name == "p");
    CHECK_FALSE(reply.largest.at(0).pss);
}

TEST_CASE_METHOD(Node, "a large process is read too when the step has lazily freed memory") {
    add(10, gib(8), gib(7));
    request.lazily_freed = true;
    CHECK(scanner.scan(request).targets.at(0).totals.pss == gib(7));
}

TEST_CASE_METHOD(Node, "a scan finds the address space, shared memory and a JVM's heap option") {
    using namespace std::string_literals;
    const bool sized = GENERATE(true, false);
    add(10, mib(1), mib(1));
    tree.write("10/stat",
               "10 (java) S 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 0 4096 1 "
               "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n");
    tree.write("10/status", "VmPeak: 900 kB\nRssAnon: 4 kB\nRssShmem: 300 kB\n");
    tree.write("10/cmdline", "java\0Main\0"s);
    tree.write("10/environ", sized ? "JAVA_TOOL_OPTIONS=-Xmx1g" : "HOME=/");

    ProcessModel processes(1);
    processes.add(scanner.scan(request), false);
    CHECK(processes.step().address_space == kib(900));
    CHECK(processes.step().mapped_shared == kib(300));
    CHECK(processes.step().heap_follows_limit == !sized);
}

TEST_CASE("PSS holds a growing job's locks for at most a thousandth of a day") {
    const Clock::time_point start = Clock::now();
    ScanSchedule scans(ScanPolicy::beside_cgroups(), true, start);
    ScanReply reply{{{0, {1}, {}}}, {}, {}, {}, {}};
    Microseconds held{};
    for (Milliseconds age = 0s; age < 24h; age += 2s) {
        const ScanSchedule::Hints hints{mib(1) * static_cast<std::uint64_t>(age / 1s)};
        if (!scans.is_due(start + age, hints)) continue;
        const bool pss = scans.wants_pss(start + age, hints);
        scans.note_request(start + age, hints, pss);
        reply.pss_time = pss ? 2s : 0s;
        held += reply.pss_time;
        scans.note_reply(reply, start + age);
    }
    CHECK(held > 10s);
    CHECK(held <= Microseconds(24h) / 1000);
}

TEST_CASE("PSS that was read while sharing changed does not become the peak") {
    ScanSchedule scans(ScanPolicy::beside_cgroups(), true, Clock::now());
    ProcessModel processes(1);
    for (const bool changed : {true, false}) {
        ScanReply reply{{{0, {1, 2}, {}}}, {}, {}, {}, {}, changed};
        reply.targets[0].totals.pss = reply.targets[0].totals.needed = mib(changed ? 110 : 100);
        REQUIRE(scans.wants_pss(Clock::now(), {mib(100)}));
        scans.note_request(Clock::now(), {mib(100)}, true);
        processes.add(reply, scans.note_reply(reply, Clock::now()));
    }
    CHECK(processes.step().pss == mib(100));
}

#ifdef HIGHWATER_HAS_HWLOC
TEST_CASE("the NUMA nodes near a process are those of the CPUs that it may use") {
    cpu_set_t allowed;
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    std::vector<unsigned> expected;
    for (unsigned cpu = 0; cpu < 256; ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) expected.push_back(cpu);
    }
    setenv("HWLOC_SYNTHETIC", "numa:256 pu:1", 1);
    CHECK(numa_nodes_near({getpid()}) == expected);
    unsetenv("HWLOC_SYNTHETIC");
}
#endif
