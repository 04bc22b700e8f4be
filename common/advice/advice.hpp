// What to ask for next time. The rule: the same job, run again as advised, survives and keeps its
// speed. Where the figures cannot tell, the advice says so and does not shrink the request.
#pragma once

#include "common/facts/run.hpp"

namespace highwater {

// What the advice is explained by. Only the wording depends on this.
enum class Reason {
    measured,
    upper_bound,    // accounting's sum of peaks
    reserved,       // what the job's sruns ask for with options of their own
    address_space,  // which VSizeFactor limits

    // The request stays, since the figures cannot show that less would do.
    request_was_enough,  // though an upper bound is higher
    stock_figures,
    unmeasured_nodes,
    unseen_runs,
    unlisted_steps,
    heap_follows_limit,
    gpu_takes_host_memory,
    unknown_address_space,
    failed_with_less,  // in a series of runs

    // The run was cut short.
    running,
    unfinished,
    partial,  // a step's last figures are missing
    node_out_of_memory,
    step_killed,  // at the limit that its own srun set
    at_limit,     // it failed or was cancelled with its request used up
    heap_may_be_full,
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
    Reason reason = Reason::measured;
    bool is_request = false;  // `option` is what the run asked for

    bool is_doubtful = false;    // the figures call for less, but cannot be relied on
    bool is_minimum = false;     // the run was cut short, so it may need more
    bool was_too_small = false;  // it was cut short by its request, or by an srun's own

    // What the figures alone call for, before rounding and before the ending is weighed.
    LeastRequest least;

    // Set if evicted cache had to be read again: the --mem that would have kept it.
    std::optional<Bytes> with_cache;

    // The step that most needs a higher option or, if none was killed, could best spare some.
    std::optional<StepAdvice> step;
};

// There is none without a need or a kill, nor where Slurm takes no request for memory.
std::optional<Advice> advise(const Run& run, const Policy& policy);

// For the step's own option, if it has one.
std::optional<StepAdvice> advise(const Run& run, const RunStep& step, const Policy& policy);

// The same advice, as if the run had completed with the figures that it had so far.
Advice taken_as_complete(const Advice& advice);

// As a notebook does. One such run may only have been waiting, but several show what the job needs.
bool sat_flat_until_timeout(const Run& run, const Advice& advice);

// False at a site that does not schedule memory, unless the job has had a limit of its own anyway.
bool takes_request(const Run& run, const Policy& policy);

// Whether the high bound is more than 10% and 16 MiB above the estimate.
bool is_uncertain(const Need& need);

}  // namespace highwater
