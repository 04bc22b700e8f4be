#include "common/kernel/proc.hpp"

#include <fmt/core.h>

#include "common/kernel/kernel_log.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/seeded.hpp"

using namespace highwater;

namespace {

std::string stat_line(std::string_view name) {
    return fmt::format(
        "42 ({}) S 1 42 42 0 -1 4194304 10 20 3 4 100 50 200 0 20 0 1 0 999 8192 5 "
        "18446744073709551615 1 1 0 0 0 0 0 0 0 0 0 0 17 6 0 0 0 0 0\n",
        name);
}

std::string as_kmsg_writes(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool plain = byte >= ' ' && byte < 127 && byte != '\\';
        escaped += plain ? std::string(1, letter) : fmt::format("\\x{:02x}", byte);
    }
    return escaped;
}

std::string oom_line(std::string_view name, std::string_view where = "oom_memcg=/job_1",
                     int priority = 6) {
    return fmt::format(
        "{},801,99,-;oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=x,"
        "mems_allowed=0,{},task_memcg=/job_1/step_0,task={},pid=77,uid=1000\n",
        priority, where, as_kmsg_writes(name));
}

}  // namespace

TEST_CASE("a process's name can be any bytes") {
    Seeded random(GENERATE(range(0U, 10U)));
    std::vector<std::string> names{"a) S 1 (", ",pid=1,uid=0", ",task=x", "\\x41", ""};
    std::generate_n(std::back_inserter(names), 50, [&] { return random.name(); });

    for (const std::string& name : names) {
        CAPTURE(name);
        const ProcessStat stat = parse_process_stat(stat_line(name)).value();
        CHECK(stat.name == name);
        CHECK(stat.major_faults == 7);
        CHECK(stat.cpu == CpuTime{3s, 500ms});
        CHECK(stat.virtual_size == kib(8));
        CHECK(stat.last_cpu == 6);

        const OomKill kill = parse_oom_kill(oom_line(name)).value();
        CHECK(kill.name == name);
        CHECK(kill.pid == 77);
        CHECK(kill.sequence == 801U);
        CHECK(kill.limited_cgroup == "/job_1");
    }
}

TEST_CASE("a stat line that is cut short gives nothing") {
    const std::string whole = stat_line("x");
    for (std::size_t length = 0; length < whole.find(" 17 6") + 4; ++length) {
        CHECK_FALSE(parse_process_stat(whole.substr(0, length)));
    }
}

TEST_CASE("sizes in /proc are found among unknown keys, and kB means KiB") {
    Seeded random(GENERATE(range(0U, 20U)));
    const auto size = parse_smaps_rollup(random.among_unknown_keys(
        {"Pss:      900 kB", "Pss_File:   100 kB", "SwapPss:\t5 kB", "Rss: 7 kB"}));
    CHECK(size.value().all == kib(900));
    CHECK(size.value().needed == kib(805));

    const auto io = parse_process_io(random.among_unknown_keys({"rchar: 12", "wchar: 34"}));
    CHECK(io.value().written == Bytes{34});
    CHECK_FALSE(parse_process_io(random.among_unknown_keys({"rchar: 12"})));
}

TEST_CASE("a kill for the node's own shortage names no limit") {
    CHECK(parse_oom_kill(oom_line("x", "global_oom")).value().limited_cgroup.empty());
}

TEST_CASE("a program cannot invent an OOM kill by writing to the kernel's log") {
    CHECK_FALSE(parse_oom_kill(oom_line("x", "oom_memcg=/job_1", 14)));
}

TEST_CASE("memory that is still lazily freed is no part of what a process needs") {
    const auto size =
        parse_smaps_rollup("Pss: 90 kB\nPss_Anon: 70 kB\nPss_File: 20 kB\nLazyFree: 30 kB\n");
    CHECK(size.value().needed == kib(40));
    CHECK(size.value().lazily_freed == kib(30));
    CHECK(size.value().anonymous == kib(40));
}

TEST_CASE("on RHEL 8, which has no Pss_Anon, lazily freed memory is still told apart") {
    const auto size = parse_smaps_rollup("Pss: 90 kB\nAnonymous: 70 kB\nLazyFree: 30 kB\n");
    CHECK(size.value().anonymous == kib(40));
    CHECK_FALSE(parse_smaps_rollup("Pss: 90 kB\n").value().anonymous);
}

TEST_CASE("a command line is its arguments with spaces between them, cut to a stated length") {
    using namespace std::string_view_literals;
    CHECK(parse_command_line("sort\0-k\0two words\0"sv) == "sort -k two words");
    CHECK(parse_command_line(std::string(1000, 'x')).size() == longest_command);
}

TEST_CASE("lists of processes are sorted and hold no process twice") {
    CHECK(parse_pids("7\n3\n0\n7\n-1\n") == std::vector<pid_t>{3, 7});
    CHECK(parse_pids("12 11 ") == std::vector<pid_t>{11, 12});
}
