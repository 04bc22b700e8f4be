// The adviser, on nodes' records.
#include "common/advice/suggestion.hpp"
#include "common/kernel/proc.hpp"
#include "common/record/json.hpp"
#include "common/render/advice_text.hpp"
#include "common/render/report.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/records.hpp"

using namespace highwater;

namespace {

std::optional<Advice> advice_for(const Record& record) {
    return advise(run_of(record), record.policy);
}

std::string option_for(const Record& record) {
    return option_text(advice_for(record).value().option);
}

// A job's request, and the share of it that its one step had.
Record asking(Record record, std::uint64_t job_mib, std::uint64_t step_mib) {
    record.job.requested = record.usage.limit = mib(job_mib);
    record.steps[0].request.share = record.steps[0].usage.limit = mib(step_mib);
    return record;
}

Record killed_by(OomScope scope, Record record) {
    for (Usage* usage : {&record.usage, &record.steps[0].usage}) {
        usage->oom_kills = 1;
        usage->oom_victims = {{321, "solver", {}, scope}};
    }
    return record;
}

// As the state folder does it: each step's record is saved, and then they are merged.
Record saved_and_merged(const std::vector<Record>& steps) {
    std::optional<Record> job;
    for (Record step : steps) {
        step.footprint = measure_footprint(step);
        Record read = parse_record(to_json(step)).value();
        if (job) merge_into(*job, read);
        if (!job) job = std::move(read);
    }
    return job.value();
}

}  // namespace

TEST_CASE("the advice covers the need and the headroom, and little more") {
    Record record = step_record("0", 1);
    record.stepd = mib(2);
    for (Bytes need = mib(1); need < gib(4096); need = scaled(need, 1.01)) {
        record.usage.need = Need{need, need, need};
        CHECK(advice_for(record).value().mem >= scaled(need + mib(2), 1.1));
        CHECK(advice_for(record).value().mem <= scaled(need, 1.25) + mib(32));
    }
    CHECK(option_for(step_record("0", 351)) == "--mem=400M");
    record = step_record("0", 20UL * 1024);
    record.policy.headroom_percent = 50;
    CHECK(option_for(record) == "--mem=31G");
}

TEST_CASE("slurmstepd's last few pages do not round the node's advice above accounting's") {
    Record record = step_record("0", 73);
    record.steps[0].partial = false;
    record.stepd = mib(1);
    const auto handed_on = measure_footprint(record);
    REQUIRE(option_for(record) == "--mem=90M");

    record.stepd = mib(1) + kib(768);
    REQUIRE(option_for(record) == "--mem=100M");
    record.footprint = settled(handed_on, measure_footprint(record));
    CHECK(option_for(record) == "--mem=90M");

    record.stepd = mib(30);  // as under a greedy TaskEpilog
    record.footprint = settled(handed_on, measure_footprint(record));
    CHECK(option_for(record) == "--mem=130M");
}

TEST_CASE("the advice covers the high bound, up to a request that was enough") {
    Record record = step_record("0", 500);
    record.usage.need = Need{mib(500), mib(50), mib(800)};
    CHECK(option_for(record) == "--mem=900M");
    record.usage.need->high = mib(5000);
    CHECK(option_for(asking(record, 1024, 1024)) == "--mem=1G");
    record.usage.need->high.reset();
    CHECK(option_for(record) == "--mem=1000M");
}

TEST_CASE("by CPU, each step must fit its own CPUs, even one that the record no longer lists") {
    std::vector<Record> steps;
    for (unsigned id = 0; id < 100; ++id) {
        const bool narrow = id == 50;
        Record& step = steps.emplace_back(
            asking(step_record(std::to_string(id), narrow ? 200 : 300), 1600, narrow ? 400 : 1600));
        step.job.requested_per_cpu = mib(400);
    }
    CHECK(option_for(steps[0]) == "--mem-per-cpu=85M");
    CHECK(option_for(saved_and_merged(steps)) == "--mem-per-cpu=230M");
    CHECK(advice_for(saved_and_merged(steps)).value().mem == mib(340));
}

TEST_CASE("a variable tells the form of a request only if it explains the allocation") {
    const auto form = [](const std::vector<std::string_view>& variables, std::uint64_t cores) {
        const auto option = option_in_environment(variables, {mib(1000), cores, 2 * cores, 2});
        return option ? option_text(*option) : "";
    };
    CHECK(form({"SLURM_MEM_PER_NODE=1000", "SLURM_MEM_PER_CPU=100"}, 1) == "--mem=1000M");
    CHECK(form({"SLURM_MEM_PER_CPU=100", "SLURM_MEM_PER_NODE=1000"}, 10) == "--mem=1000M");
    CHECK(form({"SLURM_MEM_PER_NODE=1000", "SLURM_MEM_PER_CPU=100"}, 5) == "--mem-per-cpu=100M");
    CHECK(form({"SLURM_MEM_PER_GPU=500", "SLURM_MEM_PER_NODE=7"}, 1) == "--mem-per-gpu=500M");
    CHECK(form({"SLURM_MEM_PER_GPU=250", "SLURM_MEM_PER_CPU=0", "SLURM_MEM_PER_NODE"}, 1).empty());
    CHECK(memory_options_in({"--mem-bind=none", "--mem", "2GB", "--mem=0", "--mem-per-g=1500k"}) ==
          std::vector<MemoryOption>{{Per::node, gib(2)}, {Per::gpu, mib(2)}});
}

TEST_CASE("there is room for files that are mapped, locked or read over and over") {
    Record record = step_record("0", 2);
    record.usage.mapped_files = mib(200);
    CHECK(option_for(record) == "--mem=230M");
    CHECK(mentions(files_text(record, record.usage), "200M mapped"));
    CHECK(option_for(asking(record, 210, 210)) == "--mem=210M");

    record.usage.locked_files = mib(200);  // which must fit, whatever was enough with a warm cache
    CHECK(option_for(asking(record, 20, 20)) == "--mem=240M");

    record = step_record("0", 2);
    record.usage.timeline[1].held.cache = mib(200);
    record.usage.read = mib(220);
    CHECK(option_for(record) == "--mem=20M");
    record.usage.read = gib(2);
    CHECK(option_for(record) == "--mem=230M");
    CHECK(option_for(asking(record, 203, 203)) == "--mem=20M");  // it streamed through a full cache
}

TEST_CASE("dirty pages get room only on a node with a network file system") {
    Record record = step_record("0", 10);
    record.usage.dirty_peak = mib(150);
    CHECK(option_for(record) == "--mem=20M");
    record.may_write_to_network = true;
    CHECK(option_for(record) == "--mem=190M");

    CHECK(has_writable_network_mount("9 1 0:5 / /home rw,relatime shared:1 - nfs4 a:/ rw\n"));
    CHECK_FALSE(
        has_writable_network_mount("9 1 0:5 / /apps ro - nfs4 a:/ ro\n"
                                   "8 1 8:1 / /nfs rw - ext4 nfs rw\n-\n"));
}

TEST_CASE("a squeezed cache keeps its room, if rereading it cost time") {
    Record record = step_record("0", 300);
    record.usage.refaulted = gib(4);
    record.usage.some_stalled = 1ms;
    CHECK_FALSE(advice_for(record).value().with_cache);
    CHECK(option_for(record) == "--mem=340M");
    record.usage.some_stalled = 300ms;
    CHECK(advice_for(record).value().with_cache == mib(2000));
    CHECK(option_for(record) == "--mem=1000M");
    CHECK(mentions(joined(report_lines(record, nullptr, Charset::ascii), ""),
                   "squeezed: 4.00G had to be read again"));
}

TEST_CASE("a run that did not finish keeps its request") {
    Record record = step_record("0", 20);
    record.steps[0].ending = GENERATE(Ending::failed, Ending::cancelled);
    CHECK(advice_text(advice_for(record).value()) ==
          "keep --mem=1000M because the run did not finish, so its need is only a minimum");

    // A script may stop a step on purpose, but not make it fail.
    Record script = step_record("batch", 20);
    script.steps[0].ending = Ending::completed;
    CHECK(advice_for(saved_and_merged({script, record})).value().is_minimum ==
          (record.steps[0].ending == Ending::failed));
}

TEST_CASE("a kill is answered with twice the limit, and four times after a long and steady climb") {
    const auto after = [](Milliseconds resting, Milliseconds rising) {
        Record record = killed_by(OomScope::job, asking(step_record("0", 200), 200, 200));
        StepRecord& step = record.steps[0];
        step.usage.timeline = {{step.started, {}}};
        for (unsigned part = 0; part <= 20; ++part) {
            Moment& point = step.usage.timeline.emplace_back();
            point.time = step.updated = step.started + resting + rising * part / 20;
            point.held.anonymous = mib(10) * part;
        }
        CHECK(advice_for(record).value().is_minimum);
        return option_for(record);
    };
    CHECK(after(0s, 1s) == "--mem=450M");
    CHECK(after(0s, 4s) == "--mem=450M");
    CHECK(after(1h, 1s) == "--mem=450M");
    CHECK(after(0s, 20s) == "--mem=900M");
    CHECK(after(1min, 1h) == "--mem=900M");
}

TEST_CASE("there is room for shared memory and files that another job was charged for") {
    Record record = asking(step_record("0", 11), 30, 30);
    record.usage.uncharged_shared = mib(150);
    CHECK(option_for(record) == "--mem=190M");
    CHECK(mentions(files_text(record, record.usage), "150M shared that another job had loaded"));

    record = step_record("0", 2);
    record.usage.reread_files = mib(60);
    CHECK(option_for(record) == "--mem=70M");
}

TEST_CASE("under VSizeFactor there is room for the address space, or the request stays") {
    Record record = step_record("0", 60);
    record.policy.vsize_percent = 110;
    CHECK(option_for(record) == "--mem=1000M");
    record.usage.address_space = mib(330);
    CHECK(advice_text(advice_for(record).value()).starts_with("--mem=330M for its address space"));
    record.policy.over_memory_kill = true;
    CHECK(option_for(record) == "--mem=1000M");
}

TEST_CASE("a heap that follows the limit keeps the request, and doubles it after a failure") {
    Record record = step_record("0", 180);
    record.usage.heap_follows_limit = true;
    CHECK(option_for(record) == "--mem=1000M");
    CHECK(mentions(advice_text(advice_for(record).value()), "-Xmx"));
    record.steps[0].ending = Ending::failed;
    CHECK(option_for(record) == "--mem=2000M");
}

TEST_CASE("no --mem is advised where memory is not scheduled") {
    Record record = step_record("0", 100);
    record.job.requested = GENERATE(std::optional<Bytes>{}, std::optional(mib(1)));
    record.policy.schedules_memory = false;
    CHECK_FALSE(advice_for(record));
    CHECK_FALSE(mentions(joined(report_lines(record, nullptr, Charset::ascii), ""), "--mem"));
}

TEST_CASE("a kill by the node keeps the request, whether or not the kernel's log says so") {
    Record record = killed_by(OomScope::node, asking(step_record("0", 700), 8000, 8000));
    CHECK(option_for(record) == "--mem=8000M");
    record.usage.oom_victims = record.steps[0].usage.oom_victims = {};
    CHECK(advice_for(record).value().reason == Reason::node_out_of_memory);
    CHECK(option_for(record) == "--mem=8000M");
}

TEST_CASE("a step that was killed at its own limit is raised, and the job makes room for it") {
    const Record roomy = killed_by(OomScope::step, asking(step_record("3", 100), 1000, 100));
    CHECK(advice_text(advice_for(roomy).value()) ==
          "keep --mem=1000M for the job, and raise the srun's own option: at least --mem=230M for "
          "the srun of step 3");
    CHECK(advice_for(asking(roomy, 200, 100)).value().mem >= mib(230));
}

TEST_CASE("the job keeps room for what its sruns ask for side by side") {
    const auto srun = [](const char* id, std::chrono::seconds start) {
        return asking(step_record(id, 10, WallTime(start)), 1000, 300);
    };
    CHECK(option_for(saved_and_merged({srun("0", 10s), srun("1", 20s)})) == "--mem=300M");
    CHECK(option_for(saved_and_merged({srun("0", 10s), srun("1", 11s)})) == "--mem=600M");

    Record all_of_it = step_record("0", 10);
    all_of_it.steps[0].request = {mib(1000), MemoryOption{Per::node, mib(1000)}, false};
    CHECK(
        mentions(advice_text(advice_for(all_of_it).value()), "--mem=1000M because its sruns ask"));
}

TEST_CASE("the advice allows for AllowedRAMSpace, and never counts on room past memory.high") {
    Record record = asking(step_record("0", 351), 1000, 1000);
    record.usage.limit = mib(800);
    CHECK(option_for(record) == "--mem=500M");
    record.usage.limit = mib(1200);
    CHECK(option_for(record) == "--mem=400M");

    record = asking(step_record("0", 1010), 1000, 1000);
    record.usage.limit = mib(1200);
    record.usage.throttle_limit = mib(1000);
    record.steps[0].ending = Ending::cancelled;
    CHECK(option_for(record) == "--mem=2000M");
}

TEST_CASE("a limit that the node's memory has capped is not taken for the site's factor") {
    Record record = step_record("0", 351);
    record.job.requested = gib(125);
    record.usage.limit = gib(4);
    record.steps[0].request.whole_job = true;
    CHECK(option_for(record) == "--mem=400M");

    record.usage.limit = gib(100);
    record.policy.allowed_ram_percent = GENERATE(100U, 80U);
    CHECK(option_for(record) ==
          (record.policy.allowed_ram_percent == 80U ? "--mem=500M" : "--mem=400M"));
}

TEST_CASE("one node of several keeps its own figure, and offers the user none") {
    Record record = step_record("0", 351);
    record.job.node_count = 2;
    CHECK(mentions(to_epilog_json(record), R"("suggested_option":null,"suggested_mem_mib":400)"));
    CHECK(mentions(to_report_json(record), R"("suggested_option":null,"suggested_mem_mib":null)"));

    Record other = step_record("0", 800);
    CHECK(
        advise(run_of(std::vector{record, other}), {}).value().is_request);  // the same node twice
    other.job.node = "n2";
    CHECK(advise(run_of(std::vector{record, other}), {}).value().mem == mib(900));
}
