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

Result<Record> read_record(const Descriptor& folder, const std::string& name);

// The step files of one run of a job, in order of their steps' start.
using RunFiles = std::vector<StepFile>;

// The files that count: a final one hides its checkpoint, and a folded one those it replaces.
// There is more than one run only if a job was requeued here without an Epilog in between, as
// after a crash. The latest comes last.
std::vector<RunFiles> list_runs(const Descriptor& live_job);

// The steps' records as one. Damaged files are passed over. The error is ESTALE if a file has been
// removed since the listing.
Result<Record> merge_run(const Descriptor& live_job, const RunFiles& files);

// The latest run in a live job's folder.
Result<Record> read_latest_run(const Descriptor& live_job);

// The files that `folded` replaces and that may still be there.
std::vector<std::string> replaced_files(const Descriptor& live_job, const StepFile& folded);

}  // namespace highwater
