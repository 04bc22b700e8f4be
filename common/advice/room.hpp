// How much room a run calls for, going by its figures on one node. How the run ended, and what
// could not be seen, are weighed in advice.hpp.
#pragma once

#include "common/record/record.hpp"

namespace highwater {

// Rounds up to a number that a person would type. Always whole MiB.
Bytes typeable(Bytes size);

// The same for one CPU or GPU. A small share is multiplied by many, so it is not rounded to tens.
Bytes typeable(Bytes size, Per per);

// Room for this need and for slurmstepd, with the headroom and the program's own code.
Bytes room_for(Bytes need, const Record& record);

// From the record's own figures, whatever its `least_request` says. Missing without a need.
std::optional<LeastRequest> least_request_of(const Record& record);

// The record's `least_request`, worked out if it has none.
std::optional<LeastRequest> least_request_in(const Record& record);

// Accounting takes a step's figure when the last task exits, and the record is made a moment later.
// By then slurmstepd has grown by some pages, which could round the advice up in the record alone.
// So the figure that was handed on stands, unless the job has since needed a MiB more.
std::optional<LeastRequest> settled(const std::optional<LeastRequest>& handed_on,
                                    const std::optional<LeastRequest>& latest);

// The step's share of the job's memory on this node, and the option of its own that set it.
// Where the record does not say, they are inferred from the limits.
std::optional<Bytes> share_of(const Record& record, const StepRecord& step);
std::optional<MemoryOption> own_option_of(const Record& record, const StepRecord& step);

// The least value for a step's own option. Missing if it has none, or was not measured.
std::optional<Bytes> least_own_option(const Record& record, const StepRecord& step);

// Whose memory ran out, if the step was killed. Where the kernel's log did not say, it is the
// limit that the figures came close to.
std::optional<OomScope> oom_scope_of(const Record& record, const StepRecord& step);

// Whether the job's request was too small, as opposed to an srun's own option or the node.
bool killed_by_request(const Record& record);

// Whether the step was killed at a limit that its own option set.
bool killed_by_own_option(const Record& record, const StepRecord& step);

// The mapped files that are no part of the need, or the cache that was read over and over if that
// is more. Without room for them a job survives, but crawls.
Bytes files_in_use(const Usage& usage);

// The most that may have been waiting for a network file system.
Bytes unwritten_network_files(const Record& record, const Usage& usage);

// How much more cache would have saved reading evicted pages again, if that cost time.
std::optional<Bytes> cache_shortfall(const Usage& usage);

// The lower of memory.max and memory.high: past the second, the kernel slows a job to a crawl.
std::optional<Bytes> usable_limit(const Usage& usage);

}  // namespace highwater
