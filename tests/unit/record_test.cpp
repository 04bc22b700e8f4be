#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "common/record/json.hpp"
#include "common/render/report.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/records.hpp"
#include "tests/unit/seeded.hpp"

using namespace highwater;

namespace {

Record killed_at_limit(const std::string& victim) {
    Record record = step_record("0", 995);
    for (Usage* usage : {&record.usage, &record.steps[0].usage}) {
        usage->oom_kills = 1;
        usage->oom_victims = {{321, victim, {}, OomScope::job}};
    }
    return record;
}

std::string report(const Record& record) {
    return fmt::format("{}", fmt::join(report_lines(record, nullptr, Charset::utf8), "\n"));
}

std::string repeated(const std::string& text, std::size_t times) {
    std::string all;
    while (times-- > 0) all += text;
    return all;
}

bool is_plain_ascii(std::string_view text) {
    return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

}  // namespace

TEST_CASE("a record comes back from JSON as it went in") {
    Record record = killed_at_limit("a) $(id)\n\"");
    record.job.name = "größe";
    record.usage.cpu = CpuTime{1'234'567us, 8us};
    record.steps[0].tasks = {{3, Need{mib(2), mib(1), std::nullopt}, {}, {}, {}}};

    record.gpus = {gpu_use(0, 30), {}};
    record.gpus[0].timeline = {{WallTime(1500ms), gib(30)}};

    const Record read = parse_record(to_json(record)).value();
    CHECK(to_json(read) == to_json(record));
    CHECK(read.job.name == record.job.name);
    CHECK(read.usage.oom_victims.at(0).name == "a) $(id)\n\"");
    CHECK(read.usage.timeline == record.usage.timeline);
    CHECK(read.usage.cpu == record.usage.cpu);
}

TEST_CASE("a record is read in any order of its keys, and with any spacing") {
    const std::string written = to_json(killed_at_limit("größe\n"));
    const std::string sorted = nlohmann::json::parse(written).dump(2);
    CHECK(to_json(parse_record(sorted).value()) == written);
    CHECK(parse_record(R"({"form\u0061t":1,"job_id":4,"node":"n","need_bytes":null})")
              .value()
              .job.id == 4);
}

TEST_CASE("what is unknown is null") {
    const std::string json = to_json(Record{});
    for (const char* key : {"need_bytes", "charged_peak_bytes", "oom_kills", "suggested_mem_mib"}) {
        CHECK(mentions(json, fmt::format("\"{}\":null", key)));
    }
}

TEST_CASE("names of any bytes stay text, in JSON and on a terminal") {
    Seeded random(5);
    for (int round = 0; round < 200; ++round) {
        const Record record = killed_at_limit(random.name());
        CHECK(is_plain_ascii(to_json(record)));
        CHECK(parse_record(to_json(record)));
        for (const auto& line : oom_lines(record, record.steps[0], Charset::ascii))
            CHECK(is_plain_ascii(line));
    }
    CHECK(printable("é\x1b[2J\xc2\x9b\xff", Charset::utf8) == R"(é\x1b[2J\xc2\x9b\xff)");
}

TEST_CASE("a damaged or newer record is refused with the reason") {
    const std::string head = R"({"format":1,"job_id":1,"node":"n",)";
    const auto [json, reason] = GENERATE_COPY(table<std::string, std::string>({
        {"", "not valid JSON"},
        {"[1]", "not a Highwater record"},
        {R"({"format":2})", "newer"},
        {R"({"format":1})", "job_id"},
        {head + R"("need_bytes":-1})", "need_bytes"},
        {head + R"("need_bytes":null,"timeline":[[1e300,0,0,0,0,0,0]]})", "timeline"},
        {head + R"("need_bytes":1.5})", "need_bytes"},
        {head + R"("need_bytes":18446744073709551616})", "need_bytes"},
        {head + R"("job_name":"\q"})", "not valid JSON"},
        {head + "\"job_name\":\"\xff\"}", "not valid JSON"},
        {head + "\"job_name\":\"\xf0", "not valid JSON"},
        {head + R"("need_bytes":null})" + '\0' + "x", "not valid JSON"},
        {head + R"("need_bytes":null,"timeline":[[1,[0,0,0,0,0,0]]]})", "timeline"},
        {head + R"("need_bytes":null,"timeline":[[1,0]]})", "timeline"},
        {R"("\)", "not valid JSON"},
        {std::string(100'000, '['), "nesting"},
        {head + R"("steps":[)" + repeated("{},", 100'000) + "{}]}", "over 65535 items"},
        {"{" + repeated(R"("a":1,)", 300) + R"("a":1})", "over 256 keys"},
        {"[" + repeated("[" + repeated("0,", 60'000) + "0],", 17) + "0]", "over 1000000 values"},
    }));
    CHECK(mentions(parse_record(json).error().message, reason));
}

TEST_CASE("a job's need is the highest that its steps saw, never their sum") {
    Record job = step_record("0", 200, WallTime(1h));
    merge_into(job, step_record("1", 300, WallTime(2h)));
    CHECK(job.usage.need.value().estimate == mib(300));
    CHECK(job.usage.peak.value().held.anonymous == mib(300));
    CHECK(job.usage.timeline.size() == 4);
    CHECK(job.steps.size() == 2);
}

TEST_CASE("a report names the step, the command and the time of the peak") {
    const auto step = [](const std::string& id, const std::string& command, std::uint64_t size) {
        Record record = step_record(id, 300, WallTime(1h));
        record.steps[0].name = command;
        record.usage.peak_process = {42, command, command + " -x", mib(size)};
        record.peak_step = id;
        return record;
    };
    Record job = step("batch", "bash", 4);
    merge_into(job, step("0", "sort", 290));
    merge_into(job, step("1", "tee", 2));
    job.job.array_id = 8;
    job.job.array_task = 3;
    const std::string text = report(parse_record(to_json(job)).value());
    CHECK(text.starts_with("job 8_3 on n1"));
    CHECK(mentions(text, "peak by     sort -x (pid 42, 290M) in step 0 'sort', after 1s"));
}

TEST_CASE("of very many steps, a record lists the largest") {
    Record job = step_record("batch", 1);
    for (unsigned step = 0; step < 100; ++step)
        merge_into(job, step_record(std::to_string(step), 200 - step));
    CHECK(job.steps.size() == most_steps);
    CHECK(job.steps_omitted == 101 - most_steps);
    CHECK(std::ranges::count(job.steps, "batch", &StepRecord::id) == 1);
    CHECK(std::ranges::count(job.steps, "99", &StepRecord::id) == 0);
}

TEST_CASE("one node of several gives no --mem") {
    Record record = step_record("0", 351);
    record.job.node_count = 500;
    CHECK_FALSE(mentions(report(record), "--mem"));
    CHECK(mentions(report(record), "highwater show 7"));
}

TEST_CASE("after an OOM kill the need is a minimum") {
    const Record record = killed_at_limit("solver");
    CHECK(mentions(report(record), "needed at least 995M"));
    CHECK(mentions(report(record), "'solver' (pid 321) at the job's limit of 1000M"));
    CHECK(mentions(report(record), "next time   at least --mem="));
}

TEST_CASE("a kill message accounts for the whole limit, whoever held it") {
    Record record = killed_at_limit("solver");
    record.stepd = mib(2);
    record.usage.peak->held = {.anonymous = mib(300),
                               .shared = mib(600),
                               .locked = {},
                               .kernel = {},
                               .swap = {},
                               .cache = {}};
    record.usage.need->estimate = mib(900);
    record.steps[0].usage.need->estimate = mib(300);
    const Lines lines = oom_lines(record, record.steps[0], Charset::ascii);
    CHECK(lines.at(1) ==
          "  just before 300M anonymous, 600M shared and tmpfs, 2M slurmstepd, 98M taken since the "
          "last reading; 600M of that was held outside this step");
    CHECK(mentions(lines.at(2), "at least 900M for the job"));
}

TEST_CASE("the first victim is the one killed first, whichever step noticed its kill first") {
    Record job = killed_at_limit("srun");
    job.steps[0].id = "batch";
    job.usage.oom_victims = {{1, "srun", WallTime(5s), OomScope::job, 802}};
    Record step = killed_at_limit("solver");
    step.usage.oom_victims = {{2, "solver", WallTime(6s), OomScope::job, 801}};
    if (GENERATE(false, true)) std::swap(job, step);

    merge_into(job, step);
    CHECK(mentions(report(job), "killed 'solver' (pid 2) and 1 more"));
    CHECK(job.usage.oom_victims.at(0).time == WallTime(5s));
}

TEST_CASE("a kill that fell between readings still shows in the need") {
    Record record = killed_at_limit("solver");
    record.stepd = mib(2);
    record.usage.need = Need{mib(140), mib(140), mib(140)};
    record.steps[0].usage.need = Need{mib(40), mib(40), mib(40)};
    record.steps[0].tasks = {{0, record.steps[0].usage.need, {}, {}, {}}};
    raise_need_to_limit_hit(record);
    CHECK(record.usage.need == Need{mib(998), mib(140), mib(998)});
    CHECK(record.steps[0].tasks[0].need.value().estimate == mib(898));
}

TEST_CASE("the extern step's last moments do not make a finished job partial") {
    Record job = step_record("extern", 1);
    job.steps[0].partial = true;
    CHECK(job.partial());
    merge_into(job, step_record("batch", 100));
    CHECK_FALSE(job.partial());
    CHECK_FALSE(mentions(report(job), "at least"));
}

TEST_CASE("a report with much to say keeps to ten lines on memory") {
    Record record = killed_at_limit("solver");
    record.usage.need->high = gib(2);
    record.usage.timeline[1].held.cache = gib(1);
    record.steps[0].stale = true;
    record.steps[0].remote_numa = mib(900);
    record.steps[0].processes = {{1, "solver", mib(900), mib(900)}};
    Lines lines = report_lines(record, nullptr, Charset::utf8);
    std::erase_if(lines, [](const std::string& line) { return line.starts_with("  time "); });
    CHECK(lines.size() <= most_memory_lines);
}

TEST_CASE("a sparkline shows a spike that is narrower than a column") {
    std::vector<Moment> timeline(100);
    for (std::size_t point = 0; point < timeline.size(); ++point)
        timeline[point].time = WallTime(1s * point);
    timeline[55].held.shared = gib(1);
    CHECK(sparkline(timeline, 10, Charset::ascii) == "_____#____");
}
