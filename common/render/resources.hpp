// The lines of a report on what a job asked for besides memory: its GPUs, its CPUs and its time.
// They inform, and give no advice.
#pragma once

#include "common/facts/run.hpp"
#include "common/render/gpu_text.hpp"

namespace highwater {

constexpr std::size_t most_resource_lines = most_gpu_lines + 2;

// For example "12% of 4 CPUs (29m00s of CPU time)". Empty if the CPU time is unknown. With no step
// it is about the whole run.
std::string cpu_text(const Run& run, const RunStep* step);

// For example "1h00m, 10% of the 10h00m limit". The limit is the job's, so a step has none.
std::string time_used_text(const Run& run, const RunStep* step);

}  // namespace highwater
