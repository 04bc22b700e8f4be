// Watches the command's GPUs, from a child of the process that measures.
#pragma once

#include "cli/run/place.hpp"
#include "common/sampler/gpu_watcher.hpp"

namespace highwater::run {

// `task` is the `highwater run` that starts the command. A job that was given no GPU has no
// watcher.
std::optional<GpuWatcher> start_gpu_watcher(const Place& place, pid_t task);

}  // namespace highwater::run
