// What to ask for next time. The rule: the same job, run again as advised, survives and keeps its
// speed. Where the figures cannot tell, the advice says so and does not shrink the request.
#pragma once

#include "common/record/json.hpp"

namespace highwater {

// What the advice rests on.
enum class Basis {
    measured,
    upper_bound,  // accounting's sum of peaks
    reserved,     // what the job's sruns ask for with options of their own

    // The request stays, since the figures cannot show that less would do.
    request_was_enough,  // though the figure is higher, as a bound or a stock plugin's can be
    unmeasured_nodes,
    earlier_runs,  // of a requeued job, which this record does not show
    between_polls,
    unlisted_steps,

    // The run was cut short, so the advice is a minimum, and never less than the request.
    running,
    unfinished,
    partial,  // a step's last figures are missing
    node_out_of_memory,
    step_killed,  // at the limit that its own srun set
    at_limit,     // it failed or was cancelled with its request used up
    killed,
};

// For a step whose srun has a memory option of its own.
struct StepAdvice {
    std::string step;
    MemoryOption option;
    bool killed = false;
};

struct Advice {
    MemoryOption option;  // in the form that the job asked in
    Bytes mem;            // for --mem, whichever form that was
    Basis basis = Basis::measured;
    bool is_request = false;  // `option` is what the run asked for

    // What the figures alone call for, as `option` and `mem`, though the run was cut short.
    MemoryOption option_so_far;
    Bytes mem_so_far;

    // Set if evicted cache had to be read again: the --mem that would have kept it.
    std::optional<Bytes> with_cache;

    // The step that most needs a higher option or, if none was killed, could best spare some.
    std::optional<StepAdvice> step;

    [[nodiscard]] bool is_minimum() const { return basis >= Basis::running; }
};

// There is none without a measured need or a kill, nor without figures for the job's other nodes.
std::optional<Advice> advise(const JobRecord& job);

// For this node alone.
std::optional<Advice> advise(const Record& node);

// For the step's own option, if it has one.
std::optional<StepAdvice> advise(const Record& node, const StepRecord& step);

// Whether the run failed, was cancelled or ran out of time, going by its steps.
bool ended_early(const Record& node);

// Whether the high bound is more than 10% and 16 MiB above the estimate.
bool is_uncertain(const Need& need);

Suggestion suggestion_of(const std::optional<Advice>& advice);

// One node of several keeps its figures, but offers no option to copy.
Suggestion suggestion_for_node(const Record& node, bool running = false);

// The record as a node keeps it: with its least request, and its own suggestion.
std::string to_json(const Record& node);

// The record as a user gets it: with a suggestion only if this node was the whole job.
std::string to_report_json(const Record& node);

}  // namespace highwater
