// Every name in the state folder, the archive and the history. No other folder of the source
// spells one.
//
//   DIR/live/ID/                 a running job: one file for each step, itself a record
//   DIR/jobs/ID/                 an ended job, as its Epilog reads it
//   DIR/jobs/ID.run-N/           the earlier runs of a job that was requeued
//   DIR/spool/                   records on their way to the archive
//   DIR/history-spool/           records on their way to the history
//   ARCHIVE/NODE.jsonl           one line for each run of a job
//   HISTORY/UID/DAY/NODE.jsonl   the same, for one user's records that arrived on one day
//   HISTORY/UID/DAY.jsonl        all the nodes' lines of a past day, in order of job ids
//   HISTORY/UID.RANDOM/          in place of UID/, if someone else has taken that name
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/units.hpp"
#include "common/store/boot_time.hpp"

namespace highwater {

namespace layout {

// In DIR.
constexpr const char* live = "live";
constexpr const char* jobs = "jobs";
constexpr const char* lock = "lock";
constexpr const char* last_expiry = "expired";  // empty: its time is what counts
constexpr const char* archive_lock = "archive.lock";
constexpr const char* history_lock = "history.lock";

struct Spool {
    const char* setting;
    const char* folder;
    const char* error;
    const char* logged_error;
};
constexpr Spool archive_spool{"archive", "spool", "archive.error", "archive.error.logged"};
constexpr Spool history_spool{"history", "history-spool", "history.error", "history.error.logged"};

// In DIR/jobs: a job's folder while it is being filled.
constexpr const char* draft = ".draft";

// In DIR/jobs/ID. The peak has both of its names, cgroup v2's and v1's.
constexpr const char* record = "record.json";
constexpr const char* memory_stat = "memory.stat";
constexpr const char* peak_v2 = "memory.peak";
constexpr const char* peak_v1 = "memory.max_usage_in_bytes";
constexpr const char* gpu_peak = "gpu_memory.peak";  // on the fullest card

// Names in DIR/live, DIR/jobs and DIR/spool.
std::string job_folder(std::uint32_t job);
std::string earlier_run_folder(std::uint32_t job, unsigned number);
std::string spooled_record(std::uint32_t job, std::chrono::system_clock::time_point time);

std::string path(std::string_view folder, std::string_view name);
std::string live_job_path(const std::string& dir, std::uint32_t job);
std::string ended_job_path(const std::string& dir, std::uint32_t job);
std::string record_path(const std::string& dir, std::uint32_t job);
std::string archive_path(const std::string& archive, const std::string& node);

// Names in the history. A day is a date in UTC, such as 2025-01-31, so names sort by time.
std::string user_folder(uid_t uid);
std::string spare_user_folder(uid_t uid, std::string_view random);
std::optional<uid_t> user_of_folder(std::string_view name);
std::string day_folder(WallTime time);
std::string node_file(const std::string& node);
std::string packed_day(const std::string& day);
std::string packed_day_draft(const std::string& day, WallTime now);  // another in each hour
bool is_draft(std::string_view name);
std::optional<std::string> day_in(std::string_view name);  // of a day's folder, file or draft
std::optional<WallTime> start_of_day_in(std::string_view name);

}  // namespace layout

// A record's name in the history's spool ends with ".UID.GID".
struct SpooledFor {
    uid_t uid = 0;
    gid_t gid = 0;

    [[nodiscard]] std::string name(const std::string& spooled_record) const;
    static std::optional<SpooledFor> parse(std::string_view name);
};

// A step's file in DIR/live/ID is "START.STEP.checkpoint" while it runs, and "START.STEP.json" once
// it has ended. With two names, a checkpoint that is written late cannot replace the final figures.
struct StepFile {
    BootTime started;
    std::string step;
    bool final = false;

    [[nodiscard]] std::string name() const;
    static std::optional<StepFile> parse(std::string_view name);
};

// Stands in the place of STEP for the file that ended steps are merged into when they pile up.
constexpr std::string_view folded_steps = "folded";

// Beside a folded file, until they are all removed: the names of the files that it replaces.
std::string replaced_list_name(const StepFile& folded);

// An empty file in DIR/jobs/ID, ".closed.TIME.JOB_START", which tells this run from the next.
struct ClosedMark {
    BootTime closed;
    std::optional<std::uint64_t> job_start;

    [[nodiscard]] std::string name() const;
    static std::optional<ClosedMark> parse(std::string_view name);
};

}  // namespace highwater
