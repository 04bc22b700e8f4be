// Every name in the state folder and the archive. No other folder of the source spells one.
//
//   DIR/live/ID/          a running job: one file for each step, itself a record
//   DIR/jobs/ID/          an ended job, as its Epilog reads it
//   DIR/jobs/ID.run-N/    the earlier runs of a job that was requeued
//   DIR/spool/            records on their way to the archive
//   ARCHIVE/NODE.jsonl    one line for each run of a job
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/store/boot_time.hpp"

namespace highwater {

namespace layout {

// In DIR.
constexpr const char* live = "live";
constexpr const char* jobs = "jobs";
constexpr const char* spool = "spool";
constexpr const char* lock = "lock";
constexpr const char* last_expiry = "expired";  // empty: its time is what counts
constexpr const char* archive_lock = "archive.lock";
constexpr const char* archive_error = "archive.error";
constexpr const char* logged_archive_error = "archive.error.logged";

// In DIR/jobs: a job's folder while it is being filled.
constexpr const char* draft = ".draft";

// In DIR/jobs/ID. The peak has both of its names, cgroup v2's and v1's.
constexpr const char* record = "record.json";
constexpr const char* memory_stat = "memory.stat";
constexpr const char* peak_v2 = "memory.peak";
constexpr const char* peak_v1 = "memory.max_usage_in_bytes";

// Names in DIR/live, DIR/jobs and DIR/spool.
std::string job_folder(std::uint32_t job);
std::string earlier_run_folder(std::uint32_t job, unsigned number);
std::string spooled_record(std::uint32_t job, std::chrono::system_clock::time_point time);

std::string path(std::string_view folder, std::string_view name);
std::string live_job_path(const std::string& dir, std::uint32_t job);
std::string ended_job_path(const std::string& dir, std::uint32_t job);
std::string record_path(const std::string& dir, std::uint32_t job);
std::string archive_path(const std::string& archive, const std::string& node);

}  // namespace layout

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
