// Reading the state folder. Readers take no lock: each file appears whole, by a rename.
#pragma once

#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "common/record/record.hpp"
#include "common/store/layout.hpp"

namespace highwater {

// The ids of the jobs that have a folder, in rising order. A missing state folder has none.
Result<std::vector<std::uint32_t>> live_jobs(const std::string& dir);
Result<std::vector<std::uint32_t>> ended_jobs(const std::string& dir);

// A running job, as of its steps' last checkpoints.
Result<Record> read_live_job(const std::string& dir, std::uint32_t job);
Result<Record> read_ended_job(const std::string& dir, std::uint32_t job);

// For a search through many jobs, which parses only the likely ones.
Result<std::string> read_ended_job_json(const std::string& dir, std::uint32_t job);

// When the job's folder was put in place for its Epilog.
std::optional<std::chrono::system_clock::time_point> ended_at(const std::string& dir,
                                                              std::uint32_t job);

// The files that count, in order of their steps' start: a final one hides its checkpoint.
std::vector<StepFile> list_step_files(const Descriptor& live_job);

Result<Record> read_record(const Descriptor& folder, const std::string& name);

// Merges a live job's step files. There is more than one run only if a job was requeued here
// without an Epilog in between, as after a crash.
std::vector<Record> merge_runs(const Descriptor& live_job);

}  // namespace highwater
