#include "common/store/writer.hpp"

#include <sys/stat.h>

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

    void save(const Record& record) const { REQUIRE(save_step(save_request(record, dir))); }

    void close(std::uint32_t job = 7, std::uint32_t restarts = 0) const {
        REQUIRE(close_job({dir, archive, {}, job, getuid(), "n1", restarts}));
    }

    [[nodiscard]] Record record() const { return read_ended_job(dir, 7).value(); }
    [[nodiscard]] std::vector<std::string> names(const char* folder) const {
        return list_folder(dir + "/" + folder).value();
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
    if (ended) save(step_record("0", 200, started));
    save(checkpoint);
    close();
    CHECK(record().partial() == !ended);
    CHECK(record().usage.need.value().estimate == mib(ended ? 200 : 100));
}

TEST_CASE_METHOD(State, "a requeued job's earlier run is neither mixed in nor lost") {
    save(step_record("batch", 300));
    if (GENERATE(true, false)) close();  // after a crash, no Epilog runs in between
    save(step_record("batch", 100, wall_now() + 1s));
    close(7, 1);

    CHECK(record().usage.need.value().estimate == mib(100));
    const auto earlier = parse_record(read_file(dir + "/jobs/7.run-1/record.json").value());
    CHECK(earlier.value().usage.need.value().estimate == mib(300));
}

TEST_CASE_METHOD(State, "a step that is saved after its Epilog does not pass for a new run") {
    close();
    CHECK_FALSE(save_step(save_request(step_record("0", 1, wall_now() - 1min), dir)));
    CHECK(names("jobs") == Names{"7"});
}

TEST_CASE_METHOD(State, "the files of very many steps are folded into one") {
    const WallTime start = wall_now();
    for (unsigned step = 0; step < 70; ++step)
        save(step_record(std::to_string(step), 500 - step, start + 1s * step));
    CHECK(names("live/7").size() < most_steps);
    close();
    CHECK(record().steps.size() + record().steps_omitted == 70);
    CHECK(record().usage.need.value().estimate == mib(500));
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
    expire(dir, keep, wall_now());
    CHECK(names("jobs") == Names{"4", "5"});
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
