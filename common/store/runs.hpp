// A requeued job keeps its id, so the writers must work out which run they are dealing with.
#pragma once

#include "common/store/layout.hpp"
#include "common/store/locked_state.hpp"
#include "common/store/requests.hpp"

namespace highwater {

// Moves jobs/ID out of the way of a new run.
void set_aside_ended_run(const LockedState& state, std::uint32_t job);

// Whether a step that started then belongs to the run that is in jobs/ID.
bool belongs_to_ended_run(const LockedState& state, std::uint32_t job, const BootTime& started);

// For an Epilog that finds no step: it is either that of a run with no step on this node, or
// Slurm is running one twice, as when slurmd is restarted in the middle of it.
bool is_repeated_epilog(const LockedState& state, const CloseJob& request);

// The restart count of the run that ends, if what its steps and its Epilog say settles it.
std::optional<std::uint32_t> restart_count_of(const LockedState& state, const CloseJob& request,
                                              std::optional<std::uint32_t> by_steps);

}  // namespace highwater
