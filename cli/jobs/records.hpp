// Finds the record that a user means: in a file, or in this node's state folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/facts/run.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater::cli {

struct FoundRecord {
    Record record;
    std::string path;
    bool live = false;  // the job is still on this node

    // Of a file that `show --format=json` saved from accounting, whose record is only a part of it.
    std::optional<Run> accounted = {};
};

// The argument JOB: an id, or else the path of a record.
struct Target {
    std::optional<JobId> id;
    std::string file;

    [[nodiscard]] std::string step() const { return id ? id->step : ""; }
};

Result<Target> target_of(const std::optional<std::string>& job);

Result<FoundRecord> read_record_file(const std::string& path);

// Nothing if the job has no record here. A running job's record is brought up to this moment.
Result<std::optional<FoundRecord>> find_on_node(const std::string& dir, const JobId& id);

// Null for an empty name, which means the whole job.
Result<const RunStep*> find_step(const Run& run, const std::string& name);

}  // namespace highwater::cli
