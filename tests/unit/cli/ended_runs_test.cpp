// How a period is read from stand-ins for sacct and sinfo.
#include "common/slurm/ended_runs.hpp"

#include <set>

#include "common/slurm/whole_nodes.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/cli/stand_ins.hpp"

namespace highwater {
namespace {

// It refuses a window of over 5000 s, and otherwise prints all its jobs whatever it is asked.
constexpr const char* strict_sacct = R"sh(
for word; do
    case $word in
    --delimiter=*) delimiter=${word#*=} ;;
    --format=*) fields=${word#*=} ;;
    --starttime=*) from=$(date -d "${word#*=}" +%s) ;;
    --endtime=*) to=$(date -d "${word#*=}" +%s) ;;
    --jobs=*) echo "${word#*=}" >>asked ;;
    esac
done
[ $((to - from)) -le 5000 ] || { echo "Too wide of a date range in query" >&2; exit 1; }
while read -r JobID JobIDRaw Start End; do
    for field in $(echo "$fields" | tr , ' '); do eval "printf '%s;' \"\$$field\""; done
    echo
done <<END | sed "s/;\$//; s/;/$delimiter/g"
1 1 10 99999
2 2 10 100000
3 3 100001 100002
3 3 100003 116400
4_2 4 116000 116399
4_1 5 116000 116399
6 6 None 117000
7 7 119000 120000
8 8 119000 Unknown
END
)sh";

TEST_CASE("each run that ended in the period comes once, in windows that slurmdbd accepts") {
    const StandIns programs;
    programs.add("sacct", strict_sacct);
    std::vector<std::uint32_t> runs;
    REQUIRE(for_each_ended_run({{WallTime(100'000s), WallTime(120'000s)}},
                               [&](SacctJob&& job) { runs.push_back(job.facts.id); }));
    CHECK(runs == std::vector<std::uint32_t>{2, 3, 4, 5, 3});
    CHECK(programs.read("asked") == "2,3\n4_2,5\n3,6\n");
}

TEST_CASE("a whole period that slurmdbd refuses is read in halves") {
    const StandIns programs;
    programs.add("sacct", strict_sacct);
    EndedQuery query{{WallTime(100'000s), WallTime(120'000s)}};
    query.start_with_whole_period();
    std::multiset<std::uint32_t> runs;
    REQUIRE(for_each_ended_run(query, [&](SacctJob&& job) { runs.insert(job.facts.id); }));
    CHECK(runs == std::multiset<std::uint32_t>{2, 3, 3, 4, 5});
}

TEST_CASE("any other failure of sacct ends the reading at once") {
    const StandIns programs;
    programs.add("sacct", "echo >>asked; echo Connection refused >&2; exit 1");
    const auto read = for_each_ended_run({{WallTime(1s), WallTime(24h)}}, [](SacctJob&&) {});
    CHECK(mentions(read.error().message, "slurmdbd is up"));
    CHECK(programs.read("asked") == "\n");
}

TEST_CASE("a job had whole nodes if it had all their CPUs or all their memory") {
    const StandIns programs;
    programs.add("sinfo", "echo >>asked; echo n1 8 1000; echo n2 16 3000");
    WholeNodes whole_nodes(false);
    const auto held = [&](const char* nodes, std::uint32_t cpus, std::uint64_t memory_mib) {
        SacctJob job;
        job.node_list = nodes;
        job.nodes = 2;
        job.cpus = cpus;
        job.memory = mib(memory_mib);
        return whole_nodes.were_held_by(job);
    };
    CHECK(held("n[1-2]", 24, 100));
    CHECK(held("n[1-2]", 2, 4000));
    CHECK_FALSE(held("n[1-2]", 23, 3999));
    CHECK_FALSE(held("n1,retired", 24, 4000));
    CHECK(programs.read("asked") == "\n");
}

}  // namespace
}  // namespace highwater
