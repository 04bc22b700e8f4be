// The layout of the state folder, and reading from it. Only the helper writes there.
//
//   live/ID/     a running job: one piece for each step, itself a record
//   jobs/ID/     an ended job: record.json, memory.peak, memory.max_usage_in_bytes, memory.stat
//   jobs/ID.run-N/   the earlier runs of a job that was requeued
//   spool/       records on their way to the archive
#pragma once

#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "common/record/record.hpp"

namespace highwater {

// A piece is "START.STEP.checkpoint" while its step runs, and "START.STEP.json" once it has
// ended. With two names, a checkpoint that is written late cannot replace the final figures.
struct PieceName {
    WallTime started;
    std::string step;
    bool final = false;

    [[nodiscard]] std::string file() const;
    static std::optional<PieceName> parse(std::string_view file);
};

// The step name of the piece into which the pieces of ended steps are folded when they pile up.
constexpr std::string_view folded_steps = "folded";

// The pieces that count, in order of their start: a final piece hides its checkpoint.
std::vector<PieceName> list_pieces(const Descriptor& live_job);

Result<Record> read_record(const Descriptor& folder, const std::string& name);

// Merges a live job's pieces. There is more than one run only if a job was requeued here without
// an Epilog in between, as after a crash.
std::vector<Record> merge_runs(const Descriptor& live_job);

// A running job, as of its steps' last checkpoints.
Result<Record> read_live_job(const std::string& dir, std::uint32_t job);
Result<Record> read_ended_job(const std::string& dir, std::uint32_t job);

}  // namespace highwater
