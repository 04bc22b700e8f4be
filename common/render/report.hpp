// What a scientist is told. Each function returns lines without their newlines.
#pragma once

#include <string>
#include <vector>

#include "common/record/record.hpp"
#include "common/render/format.hpp"
#include "common/render/resources.hpp"

namespace highwater {

using Lines = std::vector<std::string>;

constexpr std::size_t most_memory_lines = 10;
constexpr std::size_t longest_report = most_memory_lines + most_resource_lines;

// The report on one step, or with no step on the whole job. It includes any OOM kills. The advice
// covers every step in the record, and goes by the record's own policy.
Lines report_lines(const Record& record, const StepRecord* step, Charset charset);

// Explains the step's OOM kills: all in the first line, then the breakdown and what to do.
Lines oom_lines(const Record& record, const StepRecord& step, Charset charset);

// What the report says of memory between the kills and the advice, for a job that began at `start`.
Lines detail_lines(const Record& record, const StepRecord* step, Charset charset, WallTime start);

// The step that ran the peak's process or, if that is unknown, the largest that was running then.
// Null if the record cannot tell.
const StepRecord* step_at_peak(const Record& record);

// For example "step 2 'sort'", or "step batch".
std::string step_text(const StepRecord& step, Charset charset);

// For example "sort -k2 reads.txt (pid 812, 1.20G) in step 2 'sort', after 3m05s", with the command
// cut to `width` bytes. Empty if nothing is known. Time counts from the first sample by default.
std::string peak_cause_text(const Record& record, const StepRecord* step, std::size_t width,
                            Charset charset, std::optional<WallTime> start = {});

// For example "180M anonymous, 20M shared and tmpfs, 1M kernel".
std::string breakdown_text(const Breakdown& held);

}  // namespace highwater
