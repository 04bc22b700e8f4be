// What a run held on its GPUs, in words. It is never called a need, since frameworks hold more
// than they need.
#pragma once

#include "common/facts/run.hpp"
#include "common/render/format.hpp"

namespace highwater {

// However many cards the run had.
constexpr std::size_t most_gpu_lines = 11;

// Printable lines without a label, and none for a run without GPUs. `gpus` are the run's, from
// whichever source tells the most. With a step, they are about that step's own processes.
std::vector<std::string> gpu_lines(const Run& run, const RunGpus& gpus, const RunStep* step,
                                   Charset charset);

}  // namespace highwater
