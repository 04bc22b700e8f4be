// What a scientist is told. Each function returns lines without their newlines.
#pragma once

#include <string>
#include <vector>

#include "common/record/record.hpp"
#include "common/render/format.hpp"

namespace highwater {

using Lines = std::vector<std::string>;

constexpr std::size_t longest_report = 10;

// The report on one step, or with no step on the whole job. It includes any OOM kills.
Lines report_lines(const Record& record, const StepRecord* step, Charset charset,
                   bool running = false);

// Explains the step's OOM kills: all in the first line, then the breakdown and what to do.
Lines oom_lines(const Record& record, const StepRecord& step, Charset charset);

// For example "sort -k2 reads.txt (pid 812, 1.20G), after 3m05s", with the command cut to `width`
// bytes. Empty if the process is not known.
std::string peak_process_text(const Usage& usage, std::size_t width, Charset charset);

// For example "180M anonymous, 20M shared and tmpfs, 1M kernel".
std::string breakdown_text(const Breakdown& held);

}  // namespace highwater
