#include "common/store/writer.hpp"

#include <sys/stat.h>

#include <thread>

#include "common/base/text.hpp"
#include "common/record/json.hpp"
#include "common/store/archive.hpp"
#include "common/store/expiry.hpp"
#include "common/store/safe_folder.hpp"
#include "common/store/state_folder.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/records.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

struct State {
    TempTree tree;
    std::string dir = tree / "state";
    std::string archive;

    // The monotonic clock, which a step's start and an Epilog each move on.
    Clock::time_point now = Clock::now();
    Clock::time_point tick() { return now += 1s; }

    [[nodiscard]] SaveStep request(const Record& record, Clock::time_point started) const {
        SaveStep step = save_request(record, dir);
        step.started = started;
        return step;
    }
    void save(const Record& record) { REQUIRE(save_step(request(record, tick()))); }

    void save_steps(unsigned first, unsigned last) {
        for (unsigned step = first; step <= last; ++step) {
            Record record = step_record(std::to_string(step), 500 - step);
            record.usage.oom_kills = 1;
            save(record);
        }
    }

    void close(std::uint32_t job = 7, std::uint32_t restarts = 0,
               std::optional<std::uint64_t> job_start = std::nullopt) {
        REQUIRE(
            close_job({dir, archive, {}, job, getuid(), "n1", restarts, job_start, false, tick()}));
    }

    [[nodiscard]] Record record() const { return read_ended_job(dir, 7).value(); }
    [[nodiscard]] std::vector<std::string> names(const char* folder) const {
        auto all = list_folder(dir + "/" + folder).value();
        std::erase_if(all, [](const std::string& name) { return ClosedMark::parse(name); });
        return all;
    }
};

using Names = std::vector<std::string>;

}  // namespace

TEST_CASE_METHOD(State, "closing a job turns its steps into the Epilog's files") {
    save(step_record("batch", 10));
    save(step_record("0", 200));
    close();
    CHECK(names("jobs/7") ==
          Names{"memory.max_usage_in_bytes", "memory.peak", "memory.stat", "record.json"});
    CHECK(parse_number(read_file(dir + "/jobs/7/memory.peak").value()) == mib(205).count);
    CHECK(record().steps.size() == 2);
    CHECK(names("live").empty());

    close();
    CHECK(names("jobs") == Names{"7"});
    CHECK(record().steps.size() == 2);
}

TEST_CASE_METHOD(State,
                 "the Epilog gets the peak of the fullest GPU, and no file if that is unknown") {
    Record job = step_record("batch", 100);
    std::string expected;
    SECTION("two cards") {
        job.gpus = {gpu_use(0, 2), gpu_use(1, 30)};
        expected = "32212254720\n";
    }
    SECTION("a card that was never used") {
        job.gpus = {gpu_use(0, 0)};
        expected = "0\n";
    }
    SECTION("another beside it was never read") {
        job.gpus = {gpu_use(0, 0), {}};
        job.gpus[1].index = 1;
    }
    save(job);
    close();
    CHECK(exists(dir + "/jobs/7/gpu_memory.peak") == !expected.empty());
    CHECK(text_of(dir + "/jobs/7/gpu_memory.peak") == expected);
}

TEST_CASE_METHOD(State, "a job without steps has a record of unknowns, and no peak of zero") {
    close();
    CHECK(names("jobs/7") == Names{"record.json"});
    CHECK_FALSE(record().usage.need);
}

TEST_CASE_METHOD(State, "a checkpoint counts only if its step never ended") {
    const WallTime started = wall_now();
    Record checkpoint = step_record("0", 100, started);
    checkpoint.steps[0].partial = true;
    const bool ended = GENERATE(true, false);
    if (ended) REQUIRE(save_step(request(step_record("0", 200, started), now)));
    REQUIRE(save_step(request(checkpoint, now)));
    close();
    CHECK(record().partial() == !ended);
    CHECK(record().usage.need.value().estimate == mib(ended ? 200 : 100));
}

TEST_CASE_METHOD(State, "a requeued job's earlier run is neither mixed in nor lost") {
    save(step_record("batch", 300));
    if (GENERATE(true, false)) close();  // after a crash, no Epilog runs in between
    save(step_record("batch", 100, wall_now() + GENERATE(1h, -1h)));  // the clock may be set back
    close(7, 1);

    CHECK(record().usage.need.value().estimate == mib(100));
    const auto earlier = parse_record(read_file(dir + "/jobs/7.run-1/record.json").value());
    CHECK(earlier.value().usage.need.value().estimate == mib(300));
}

TEST_CASE_METHOD(State, "a step that is saved after its Epilog does not pass for a new run") {
    const auto started = tick();
    close();
    CHECK_FALSE(save_step(request(step_record("0", 1), started)));
    CHECK(names("jobs") == Names{"7"});
}

TEST_CASE_METHOD(State, "the steps of an earlier boot are an earlier run") {
    BootTime before_reboot = BootTime::of(now + 24h);
    ++before_reboot.boot;
    save(step_record("1", 100));
    tree.write("state/live/7/" + StepFile{before_reboot, "0", true}.name(),
               to_json(step_record("0", 300)));
    close(7, 1);
    CHECK(record().usage.need.value().estimate == mib(100));
    CHECK(names("jobs") == Names{"7", "7.run-1"});
}

// The Epilog of a run that is requeued is told the count of the next.
TEST_CASE_METHOD(State, "each run has its own restart count, with or without a step") {
    const bool second_has_step = GENERATE(true, false);
    const auto run = [&](std::uint32_t count, bool has_step, std::uint32_t told) {
        Record step = step_record("batch", 100);
        step.job.restart_count = count;
        if (has_step) save(step);
        close(7, told);
        CHECK(record().usage.need.has_value() == has_step);
        return record().job.restart_count;
    };
    CHECK(run(0, true, 1) == 0U);
    CHECK(run(1, second_has_step, 2) == (second_has_step ? std::optional(1U) : std::nullopt));
    CHECK(run(2, false, 2) == 2U);
    close(7, 2);
    CHECK(names("jobs") == Names{"7", "7.run-1", "7.run-2"});
}

TEST_CASE_METHOD(State, "the job's start tells a repeated Epilog from that of the next run") {
    Record step = step_record("batch", 100);
    step.job.restart_count = 0;
    save(step);
    close(7, 1, 1000);
    close(7, 1, 1000);
    CHECK(record().usage.need);
    close(7, 1, 2000);
    CHECK_FALSE(record().usage.need);
    CHECK(record().job.restart_count == 1U);
}

TEST_CASE_METHOD(State, "a run is published once, though its writer is killed before clearing up") {
    save(step_record("batch", 100));
    std::filesystem::copy(dir + "/live/7", tree / "copy");
    close();
    std::filesystem::rename(tree / "copy", dir + "/live/7");
    close();
    CHECK(names("jobs") == Names{"7"});
    CHECK(names("live").empty());
}

TEST_CASE_METHOD(State, "no step can overrule what the batch step knows of the job") {
    Record step = step_record("0", 100);
    step.job.array_id = 43;
    step.job.array_task = 2;
    step.job.restart_count = 9;
    save(step);
    save(step_record("batch", 100));
    close();
    CHECK_FALSE(record().job.array_id);
    CHECK(record().job.restart_count == 0U);
}

TEST_CASE_METHOD(State, "under the off switch, only a job that has begun gets a record") {
    save(step_record("batch", 100));
    for (const std::uint32_t job : {7U, 8U}) {
        REQUIRE(close_job({dir, "", {}, job, getuid(), "n1", 0, std::nullopt, true, tick()}));
    }
    CHECK(names("jobs") == Names{"7"});
}

TEST_CASE_METHOD(State, "the files of very many steps are folded into one") {
    save_steps(0, 139);
    CHECK(names("live/7").size() < most_steps);
    close();
    CHECK(record().steps.size() + record().steps_omitted == 140);
    CHECK(record().usage.need.value().estimate == mib(500));
}

TEST_CASE_METHOD(State, "steps count once if folding stops before it has removed them") {
    save_steps(0, most_steps - 2);
    std::filesystem::copy(dir + "/live/7", tree / "parts");
    const Names parts = names("live/7");
    save_steps(most_steps - 1, most_steps - 1);
    REQUIRE(names("live/7").size() == 1);

    const StepFile folded = StepFile::parse(names("live/7").front()).value();
    std::filesystem::copy(tree / "parts", dir + "/live/7");
    tree.write("state/live/7/" + replaced_list_name(folded), joined(parts, "\n"));
    CHECK(read_live_job(dir, 7).value().usage.oom_kills == most_steps);

    save_steps(most_steps, 2 * most_steps - 2);
    CHECK(names("live/7").size() == 1);
    CHECK(read_live_job(dir, 7).value().usage.oom_kills == 2 * most_steps - 1);
}

TEST_CASE_METHOD(State, "a reader counts each step once while they are being folded") {
    save_steps(0, most_steps - 2);
    std::vector<std::uint64_t> counts;
    {
        const std::jthread reader([&](const std::stop_token& stop) {
            do {
                const auto job = read_live_job(dir, 7);
                counts.push_back(job ? job->usage.oom_kills.value_or(0) : 0);
            } while (!stop.stop_requested());
        });
        save_steps(most_steps - 1, most_steps - 1);
    }
    CHECK(std::ranges::min(counts) >= most_steps - 1);
    CHECK(std::ranges::max(counts) <= most_steps);
}

TEST_CASE_METHOD(State, "a writer that waits behind a busy one says that it is still queued") {
    auto holder = std::make_optional(LockedState::open(dir).value());
    int times = 0;
    const auto still_queued = [&] {
        if (++times == 3) holder.reset();  // the holder is this very thread, so it is runnable
    };
    CHECK(save_step(request(step_record("0", 1), now), still_queued));
    CHECK(times == 3);
}

TEST_CASE_METHOD(State, "after the clock is set back, the records from before expire first") {
    for (std::uint32_t job = 1; job <= 3; ++job) {
        close(job);
        const auto path = layout::record_path(dir, job);
        std::filesystem::last_write_time(
            path, std::filesystem::last_write_time(path) + (job == 1 ? 60min : -1min));
    }
    expire(dir, Retention{2, 24h, gib(1)});
    CHECK(names("jobs") == Names{"2", "3"});
}

TEST_CASE_METHOD(State, "records expire by count, by age and by size, oldest first") {
    for (std::uint32_t job = 1; job <= 5; ++job) {
        close(job);
        const auto path = dir + "/jobs/" + std::to_string(job) + "/record.json";
        std::filesystem::last_write_time(path,
                                         std::filesystem::last_write_time(path) - 1h * (6 - job));
    }
    const Retention keep = GENERATE(Retention{2, 24h, gib(1)}, Retention{9, 150min, gib(1)},
                                    Retention{9, 24h, pages(9)});
    expire(dir, keep);
    CHECK(names("jobs") == Names{"4", "5"});
}

TEST_CASE_METHOD(State, "hundreds of records are looked through once in ten seconds") {
    const auto age = [](const std::string& path, Milliseconds by) {
        std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - by);
    };
    for (std::uint32_t job = 1; job <= 300; ++job) {
        close(job);
        age(layout::record_path(dir, job), 1h);
    }
    expire(dir, Retention{290, 24h, gib(1)});
    CHECK(names("jobs").size() == 290);
    age(layout::path(dir, layout::last_expiry), 11s);
    expire(dir, Retention{280, 24h, gib(1)});
    CHECK(names("jobs").size() == 280);
    expire(dir, Retention{270, 24h, gib(1)});
    CHECK(names("jobs").size() == 280);
}

TEST_CASE_METHOD(State, "records wait for an archive that is out of reach, which is said once") {
    archive = tree / "blocked/history";
    tree.write("blocked", "a file, where a folder should be");
    for (const std::uint32_t job : {1U, 2U}) {
        close(job);
        drain_spool(dir, archive, "n1");
        CHECK(take_archive_error(dir).has_value() == (job == 2));
    }
    std::filesystem::remove(tree / "blocked");
    tree.write("blocked/history/n1.jsonl", "{\"cut short");
    drain_spool(dir, archive, "n1");

    const std::string history = read_file(archive + "/n1.jsonl").value();
    const auto lines = split(history, '\n');
    REQUIRE(lines.size() == 3);
    CHECK(parse_record(lines[2]).value().job.id == 2);
    CHECK(names("spool").empty());
}

TEST_CASE_METHOD(State, "the archive is not written through a link") {
    archive = tree / "history";
    tree.write("history/other", "");
    std::filesystem::create_symlink("other", archive + "/n1.jsonl");
    close();
    drain_spool(dir, archive, "n1");
    CHECK(read_file(archive + "/other").value().empty());
    CHECK_FALSE(take_archive_error(dir));
}

TEST_CASE_METHOD(State, "a state folder that others could change is refused") {
    tree.write("open/state/x", "");
    const std::string writable = tree / GENERATE("open", "open/state");
    REQUIRE(chmod(writable.c_str(), 0777) == 0);
    CHECK(mentions(open_trusted_folder(tree / "open/state").error().message,
                   writable + " must belong"));
}
