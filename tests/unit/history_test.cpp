// The history, as one user can test it. tests/cluster/test_history.py has other users, and NFS.
#include <fmt/core.h>
#include <sys/stat.h>

#include "common/base/text.hpp"
#include "common/record/json.hpp"
#include "common/store/expiry.hpp"
#include "common/store/history_reader.hpp"
#include "common/store/history_upkeep.hpp"
#include "common/store/history_writer.hpp"
#include "common/store/spool.hpp"
#include "common/store/state_folder.hpp"
#include "common/store/writer.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/records.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

using FileNames = std::vector<std::string>;

struct SharedHistory {
    TempTree tree;
    std::string history = tree / "history";
    std::string mine = fmt::format("{}/{}", history, getuid());
    WallTime now = std::chrono::sys_days(std::chrono::year(2025) / 1 / 31) + 12h;

    SharedHistory() { mount(); }

    void mount() const {
        REQUIRE(mkdir(history.c_str(), 0700) == 0);
        REQUIRE(chmod(history.c_str(), 01777) == 0);
    }

    [[nodiscard]] CloseJob request(std::uint32_t job, const std::string& node = "n1") const {
        CloseJob close{tree / node, "", {}, job, getuid(), node, 0};
        close.history = history;
        close.gid = getgid();
        return close;
    }

    // Returns whether the record reached the history.
    bool run(std::uint32_t job, const std::string& node = "n1",
             std::uint64_t need_mib = 100) const {
        Record record = step_record("0", need_mib, now);
        record.job.id = job;
        record.job.node = node;
        REQUIRE(save_step(save_request(record, tree / node)));
        REQUIRE(close_job(request(job, node)));
        return drain_history_spool(request(job, node), now);
    }

    [[nodiscard]] RecordSearch find(std::uint32_t job, const FileNames& nodes = {}) const {
        RecordSearch search{job};
        REQUIRE(search_history(history, {getuid(), nodes}, search));
        return search;
    }
};

}  // namespace

TEST_CASE_METHOD(SharedHistory, "each node has a private file for a user's day") {
    CHECK((run(1, "n1", 10) && run(1, "n2", 20) && run(2, "n1")));
    CHECK(names_in(mine + "/2025-01-31") == FileNames{"n1.jsonl", "n2.jsonl"});
    for (const char* inner : {"", "/2025-01-31", "/2025-01-31/n1.jsonl"}) {
        struct stat status {};
        REQUIRE(stat((mine + inner).c_str(), &status) == 0);
        CHECK((status.st_mode & 077U) == 0);
    }
    CHECK(find(1).records.size() == 2);
    const auto on_n2 = find(1, {"n2"}).records;
    REQUIRE(on_n2.size() == 1);
    CHECK(on_n2[0].usage.need.value().estimate == mib(20));
}

TEST_CASE_METHOD(SharedHistory, "a name that is taken is passed over, even once it is free again") {
    tree.write("elsewhere/x", "");
    const std::string kind = GENERATE("link", "file", "fifo", "open folder");
    if (kind == "link") std::filesystem::create_symlink(tree / "elsewhere", mine);
    if (kind == "file") std::ofstream(mine) << "x";
    if (kind == "fifo") REQUIRE(mkfifo(mine.c_str(), 0666) == 0);
    if (kind == "open folder") REQUIRE((mkdir(mine.c_str(), 0) + chmod(mine.c_str(), 0777)) == 0);

    CHECK((run(1) && run(2)));
    CHECK(names_in(history).size() == 2);
    CHECK(names_in(tree / "elsewhere") == FileNames{"x"});
    REQUIRE(std::filesystem::remove(mine));
    CHECK(run(3));
    for (const std::uint32_t job : {1U, 2U, 3U}) CHECK(find(job, {"n1"}).records.size() == 1);
}

TEST_CASE_METHOD(SharedHistory, "records wait for a history that is absent, which is said once") {
    std::filesystem::remove(history);
    for (const std::uint32_t job : {1U, 2U}) {
        CHECK_FALSE(run(job));
        CHECK(take_spool_error(tree / "n1", layout::history_spool).has_value() == (job == 2));
    }
    CHECK_FALSE(exists(history));
    mount();
    now += 72h;
    CHECK(run(3));
    CHECK(find(1, {"n1"}).records.size() == 1);
    CHECK(names_in(tree / "n1/history-spool").empty());
}

TEST_CASE_METHOD(SharedHistory, "the history's spool keeps its newest records within its size") {
    std::filesystem::remove(history);
    for (std::uint32_t job = 1; job <= 12; ++job) run(job);
    expire(tree / "n1", {.size = kib(64)});
    const auto spooled = names_in(tree / "n1/history-spool").size();
    CHECK((spooled >= 1 && spooled <= 8));
}

TEST_CASE_METHOD(SharedHistory, "a history in which users could replace each other's is refused") {
    REQUIRE(chmod(history.c_str(), 0777) == 0);
    CHECK_FALSE(run(1));
    CHECK(names_in(history).empty());
    CHECK(mentions(take_spool_error(tree / "n1", layout::history_spool).error().message, "sticky"));
}

TEST_CASE_METHOD(SharedHistory, "a torn line costs that line alone, packed or not") {
    CHECK((run(1) && run(2)));
    const std::string file = mine + "/2025-01-31/n1.jsonl";
    std::filesystem::resize_file(file, std::filesystem::file_size(file) - 100);
    CHECK(run(3));
    if (GENERATE(false, true)) tidy_history(request(3), now + 24h);
    CHECK(find(1).records.size() == 1);
    CHECK(find(3).records.size() == 1);
    CHECK(find(2).records.empty());
    CHECK(mentions(find(2).trouble.value().message, "not valid JSON"));
}

TEST_CASE_METHOD(SharedHistory, "a past day becomes one file, in which every job is found") {
    constexpr std::uint32_t jobs = 60;  // enough for the search to halve the file several times
    for (std::uint32_t turn = 0; turn < jobs; ++turn) {
        const std::uint32_t job = 1 + turn * 7 % jobs;
        CHECK((run(job, "n1", job) && run(job, fmt::format("n{}", 2 + job % 3), job)));
    }
    tidy_history(request(1), now + 12h + 59min);
    CHECK(names_in(mine) == FileNames{"2025-01-31"});
    tidy_history(request(1), now + 13h);
    CHECK(names_in(mine) == FileNames{"2025-01-31.jsonl"});
    for (std::uint32_t job = 1; job <= jobs; ++job) {
        const auto records = find(job).records;
        REQUIRE(records.size() == 2);
        CHECK(records[1].usage.need.value().estimate == mib(job));
    }
    CHECK(find(jobs + 1).records.empty());
}

TEST_CASE_METHOD(SharedHistory, "a day whose packer died is packed in the next hour") {
    CHECK(run(1));
    now += 24h;
    std::ofstream(mine + "/" + layout::packed_day_draft("2025-01-31", now)) << "{\"cut";
    tidy_history(request(1), now);
    CHECK(names_in(mine).front() == "2025-01-31");
    tidy_history(request(1), now + 1h);
    CHECK(names_in(mine) == FileNames{"2025-01-31.jsonl"});
    CHECK(find(1).records.size() == 1);
}

TEST_CASE_METHOD(SharedHistory, "old days expire, also for a user who runs no more jobs") {
    for (const std::uint32_t job : {1U, 2U, 3U}) {
        CHECK(run(job));
        if (job == 1) tidy_history(request(job), now + 24h);
        now += 24h;
    }
    std::ofstream(mine + "/notes") << "the owner's own";
    CloseJob of_another = request(4);
    of_another.uid = getuid() + 1;
    of_another.keep.history = 24h;
    tidy_history(of_another, now);
    CHECK(names_in(mine) == FileNames{"2025-02-02.jsonl", "notes"});
}

TEST_CASE_METHOD(SharedHistory, "the Epilog's account and partition replace the environment's") {
    Record record = step_record("0", 10);
    record.job.account = "inherited";
    record.job.partition = "short";
    REQUIRE(save_step(save_request(record, tree / "n1")));
    CloseJob close = request(7);
    close.account = "physics";
    REQUIRE(close_job(close));
    const JobFacts job = read_ended_job(tree / "n1", 7).value().job;
    CHECK(job.account == "physics");
    CHECK(job.partition == "short");
}
