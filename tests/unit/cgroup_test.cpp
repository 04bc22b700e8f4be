#include "common/kernel/cgroup.hpp"

#include <fmt/core.h>

#include "common/kernel/cgroup_files.hpp"
#include "common/kernel/node_traits.hpp"
#include "common/kernel/slurm_cgroups.hpp"
#include "common/kernel/step_reader.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/seeded.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

std::string line(std::string_view key, Bytes size) { return fmt::format("{} {}", key, size.count); }
std::string number(Bytes size) { return fmt::format("{}\n", size.count); }

Breakdown any_breakdown(Seeded& random) {
    const auto size = [&] { return pages(random.up_to(1U << 24U)); };
    return {size(), size(), size(), size(), size(), size()};
}

std::map<std::string, std::string> files_v2(Seeded& random, const Breakdown& held) {
    const Bytes slab = held.cache / 8;
    const Bytes tmpfs_index = held.shared / 400;  // called reclaimable, but part of `held.kernel`
    const Bytes charged = held.need() - held.swap + held.cache;
    return {{"memory.current", number(charged)},
            {"memory.peak", number(charged + mib(1))},
            {"memory.swap.current", number(held.swap)},
            {"memory.stat",
             random.among_unknown_keys(
                 {line("anon", held.anonymous), line("shmem", held.shared),
                  line("active_anon", held.anonymous), line("inactive_anon", held.shared),
                  line("unevictable", held.locked), line("active_file", held.cache - slab),
                  "inactive_file 0", line("slab_reclaimable", slab + tmpfs_index),
                  line("kernel", held.kernel + slab), "pgsteal 9"})}};
}

std::unique_ptr<Cgroup> open(const TempTree& tree, CgroupVersion version) {
    return open_cgroup({version, tree.root(), tree.root()});
}

}  // namespace

TEST_CASE("a v2 cgroup's breakdown is read whatever keys surround it") {
    const unsigned seed = GENERATE(range(0U, 40U));
    CAPTURE(seed);
    Seeded random(seed);
    const Breakdown held = any_breakdown(random);
    const TempTree tree(files_v2(random, held));

    const auto reading = open(tree, CgroupVersion::v2)->memory();
    REQUIRE(reading);
    CHECK(reading->held == held);
    CHECK(reading->peak == reading->charged + mib(1));
}

TEST_CASE("a v1 cgroup's need is its total, less the cache and the cache's buffer heads") {
    const unsigned seed = GENERATE(range(0U, 20U));
    CAPTURE(seed);
    Seeded random(seed);
    const Breakdown held = any_breakdown(random);
    const TempTree tree(
        {{"memory.usage_in_bytes", "1\n"},
         {"memory.kmem.usage_in_bytes", number(held.kernel + scaled(held.cache, 113.0 / 4096))},
         {"memory.stat",
          random.among_unknown_keys(
              {"active_anon 1", line("total_rss", held.anonymous), line("total_shmem", held.shared),
               line("total_active_anon", held.anonymous + held.shared), "total_inactive_anon 0",
               line("total_unevictable", held.locked), line("total_inactive_file", held.cache),
               "total_active_file 0", line("total_swap", held.swap)})}});

    const auto reading = open(tree, CgroupVersion::v1)->memory();
    REQUIRE(reading);
    CHECK(reading->held.need() == held.need());
    CHECK(reading->kernel_maybe_cache == held.kernel);
    CHECK_FALSE(reading->peak);
}

TEST_CASE("before Linux 5.18, kernel memory is what the lists leave of the total") {
    const auto reading = parse_stat_v2(Counters("active_anon 1000\ninactive_anon 0\nactive_file 0\n"
                                                "inactive_file 500\nslab_reclaimable 30\n"),
                                       Bytes{1600});
    REQUIRE(reading);
    CHECK(reading->held.kernel == Bytes{70});
    CHECK(reading->held.cache == Bytes{530});
}

TEST_CASE("the dentries that tmpfs files pin are needed, and those of failed look-ups are not") {
    const auto read = [](Bytes dentries, Bytes inodes) {
        const std::string stat = fmt::format(
            "active_anon 0\ninactive_anon 0\nactive_file 0\ninactive_file 0\n"
            "kernel {}\nslab_reclaimable {}\nslab_unreclaimable {}\n",
            (dentries + inodes).count, dentries.count, inodes.count);
        return parse_stat_v2(Counters(stat), dentries + inodes).value();
    };
    CHECK(read(mib(20), mib(74)).held.need() == mib(94));
    CHECK(read(mib(20), mib(74)).kernel_maybe_cache == mib(20));
    CHECK(read(mib(500), kib(100)).held.need() < mib(1));
}

TEST_CASE("what is mapped tells lazily freed pages and partly freed huge ones from the lists") {
    const auto read = [](Bytes mapped, Bytes on_anonymous_lists, Bytes on_file_lists) {
        const std::string stat = fmt::format(
            "anon {}\nactive_anon {}\ninactive_anon 0\nactive_file 0\ninactive_file {}\nkernel 0\n",
            mapped.count, on_anonymous_lists.count, on_file_lists.count);
        return parse_stat_v2(Counters(stat), on_anonymous_lists + on_file_lists).value();
    };
    const MemoryReading lazy = read(mib(380), mib(120), mib(300));
    CHECK(lazy.held.need() == mib(120));
    CHECK(lazy.lazily_freed == mib(260));

    const MemoryReading thinned = read(mib(241), mib(480), {});
    CHECK(thinned.held.need() == mib(241));
    CHECK(thinned.unmapped_huge == mib(239));
}

TEST_CASE("the lazily freed pages of a process that is exiting are not taken for files") {
    // Of 470 MiB on the file lists, 50 are files and 200 are still mapped.
    const auto stat = [](std::string_view prefix, std::string_view mapped, std::string_view files) {
        return fmt::format(
            "{0}{1} {3}\n{0}{2} {4}\n{0}shmem {5}\n{0}active_anon {6}\n{0}inactive_anon 0\n"
            "{0}active_file 0\n{0}inactive_file {7}\n",
            prefix, mapped, files, mib(300).count, mib(80).count, mib(30).count, mib(130).count,
            mib(470).count);
    };
    for (const auto& reading : {parse_stat_v1(Counters(stat("total_", "rss", "cache")), {}),
                                parse_stat_v2(Counters(stat("", "anon", "file")), mib(600))}) {
        CHECK(reading.value().lazily_freed == mib(200));
        CHECK(reading.value().unmapped_lazily_freed == mib(220));
    }
}

TEST_CASE("an OOM event is noticed though a reading of the counts failed just before") {
    const TempTree tree;
    tree.write("memory.events", "oom 3\noom_kill 3\n");
    CgroupReader reader({CgroupVersion::v2, tree.root(), tree.root()}, PeakCounter::leave);
    CHECK(reader.has_new_oom_event() == false);
    tree.write("memory.events", "");
    CHECK_FALSE(reader.has_new_oom_event().has_value());
    tree.write("memory.events", "oom 4\noom_kill 3\n");
    CHECK(reader.has_new_oom_event() == true);
    CHECK(reader.has_new_oom_event() == false);
}

TEST_CASE("a kernel may preempt unless it is known not to") {
    const char* const dynamic = "#1 SMP PREEMPT_DYNAMIC Debian 6.12.117-1\n";
    CHECK_FALSE(kernel_may_preempt("#1 SMP Debian 5.10.226-1\n", ""));
    CHECK_FALSE(kernel_may_preempt(dynamic, "(none) voluntary full\n"));
    CHECK_FALSE(kernel_may_preempt(dynamic, "none (voluntary) full\n"));
    CHECK(kernel_may_preempt(dynamic, "none voluntary (full)\n"));
    CHECK(kernel_may_preempt(dynamic, "full (lazy)\n"));
    CHECK(kernel_may_preempt(dynamic, ""));
    CHECK(kernel_may_preempt("#1 SMP PREEMPT_RT\n", ""));
}

TEST_CASE("the noise floor grows with the CPUs, and a fault with the huge pages that are on") {
    const TempTree settings({{"hugepages-64kB/enabled", "[always] inherit madvise never\n"},
                             {"hugepages-512kB/enabled", "always inherit madvise [never]\n"},
                             {"hugepages-2048kB/enabled", "always [inherit] madvise never\n"}});
    CHECK(read_node_traits(settings.root(), 256).noise == pages(64) * 256);
    CHECK(read_node_traits(settings.root(), 128).rss_lag == pages(256) * 128);
    for (const char* release : {"5.10.0-33-amd64\n", "4.18.0-305.el8.x86_64\n"}) {
        CHECK(read_node_traits(settings.root(), 2, release).fault_lag == huge_pages(64));
    }
    for (const char* release : {"5.14.0-570.el9\n", "4.18.0-553.el8_10\n", "7.2+deb14-amd64\n"}) {
        CHECK(read_node_traits(settings.root(), 2, release).fault_lag == Bytes{});
    }
    CHECK(read_node_traits(settings.root(), 2).largest_fault == kib(64));
    CHECK(read_node_traits(settings / "missing", 1).largest_fault == pages(1));
    CHECK_FALSE(read_node_traits(settings.root(), 2).huge_shared);
    settings.write("shmem_enabled", "[always] within_size advise never deny force\n");
    CHECK(read_node_traits(settings.root(), 2).huge_shared);
}

TEST_CASE("a missing file is an error or an unknown, and never a zero") {
    Seeded random(1);
    auto files = files_v2(random, any_breakdown(random));
    const std::string missing = GENERATE("memory.current", "memory.stat", "memory.peak");
    files.erase(missing);
    const TempTree tree(files);
    const auto cgroup = open(tree, CgroupVersion::v2);

    const auto reading = cgroup->memory();
    if (missing == "memory.peak") {
        CHECK_FALSE(reading.value().peak);
    } else {
        CHECK(mentions(reading.error().message, missing));
    }
    CHECK_FALSE(cgroup->cpu());
    CHECK_FALSE(cgroup->oom_kills());
    CHECK_FALSE(cgroup->details().limit);
}

TEST_CASE("a cgroup that vanishes in mid-read gives the right need or none") {
    const unsigned seed = GENERATE(range(0U, 40U));
    CAPTURE(seed);
    Seeded random(seed);
    const Breakdown held = any_breakdown(random);
    const auto files = files_v2(random, held);
    const TempTree tree(files);
    const auto cgroup = open(tree, CgroupVersion::v2);
    REQUIRE(cgroup->memory());

    // The kernel hands out a file whole or not at all.
    const std::string gone = random.up_to(1) == 0 ? "memory.stat" : "memory.current";
    tree.write(gone, "");
    CHECK_FALSE(cgroup->memory());
    tree.write(gone, files.at(gone));
    CHECK(cgroup->memory().value().held == held);

    std::filesystem::remove(tree / gone);
    CHECK_FALSE(open(tree, CgroupVersion::v2)->memory());
}

TEST_CASE("the first reclaim makes a v2 reader open no file, as that could cause a kill") {
    const std::string lists = "active_anon 0\ninactive_anon 0\nactive_file 0\ninactive_file 0\n";
    const TempTree tree({{"memory.current", "0\n"},
                         {"memory.stat", lists + "pgscan 0\npgsteal 0\n"},
                         {"memory.swap.current", "0\n"},
                         {"memory.swap.peak", "0\n"}});
    const auto cgroup = open(tree, CgroupVersion::v2);
    REQUIRE(cgroup->memory());

    tree.write("memory.stat", lists + "pgscan 9\npgsteal 9\n");
    for (const char* const name : {"memory.swap.current", "memory.swap.peak"}) {
        tree.write(name, number(mib(3)));
        std::filesystem::remove(tree / name);  // so only a descriptor that is held can read it
    }
    const MemoryReading reading = cgroup->memory().value();
    CHECK(reading.held.swap == mib(3));
    CHECK(reading.swap_peak == mib(3));
}

TEST_CASE("no limit is not a large limit, and not an unknown one") {
    CHECK(parse_limit("max\n") == Limit::unlimited());
    CHECK(parse_limit("") == std::nullopt);
    CHECK(parse_limit("-1\n") == std::nullopt);
    for (const std::uint64_t page : {4096U, 16384U, 65536U}) {
        CHECK(parse_limit(std::to_string(INT64_MAX / page * page)) == Limit::unlimited());
    }
    Seeded random(7);
    for (int round = 0; round < 100; ++round) {
        const Bytes limit{random.up_to(1ULL << 50U)};
        CHECK(parse_limit(number(limit)) == Limit{limit});
    }
}

TEST_CASE("v1 adds up the OOM kills of the cgroups below") {
    const TempTree tree({{"memory.oom_control", "under_oom 0\noom_kill 0\n"},
                         {"task_0/memory.oom_control", "oom_kill_disable 0\noom_kill 2\n"},
                         {"task_1/memory.oom_control", "oom_kill 1\n"}});
    CHECK(open(tree, CgroupVersion::v1)->oom_kills() == 3U);
}

TEST_CASE("pressure and NUMA figures are picked from their rows") {
    CHECK(parse_stall("some avg10=0.00 total=7\nfull avg10=0.00 total=5\n", "full") == 5us);
    CHECK(parse_numa_stat("anon N0=9\nactive_anon N0=1 N2=2\nunevictable=4 N2=4\n",
                          {"active_anon", "unevictable"},
                          Bytes{10}) == std::vector<Bytes>{{10}, {0}, {60}});
}

TEST_CASE("a step's cgroups are found from one of its processes") {
    const TempTree tree({{"fs/scope/sABC123/step_4/user/memory.stat", ""},
                         {"fs/mem ory/slurm/uid_1/job_7/step_extern/memory.stat", ""}});

    SECTION("on v2, where Slurm 26.05 names the job by its SLUID") {
        tree.write("self/mountinfo",
                   fmt::format("1 0 0:1 / {} rw - cgroup2 cgroup2 rw\n", tree / "fs"));
        tree.write("9/cgroup", "0::/scope/sABC123/step_4/user/task_2\n");
        const CgroupFinder finder(tree.root());
        CHECK(finder.step_of(9, "4").value().job.memory == tree / "fs/scope/sABC123");
        CHECK(finder.task_of(9) == "task_2");
    }
    SECTION("on v1, where only the freezer knows slurmstepd's job") {
        tree.write(
            "self/mountinfo",
            fmt::format("1 0 0:1 / {}/mem\\040ory rw - cgroup cgroup rw,memory\n", tree / "fs"));
        tree.write("9/cgroup", "3:memory:/system.slice\n2:freezer:/slurm/uid_1/job_7\n");
        const CgroupFinder finder(tree.root());
        CHECK(finder.step_of(9, "extern").value().step_path == "/slurm/uid_1/job_7/step_extern");
        CHECK_FALSE(finder.step_of(9, "0"));
        CHECK_FALSE(finder.task_of(9));
    }
}
