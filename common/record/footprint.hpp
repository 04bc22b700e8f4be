// What follows from one node's record alone: how much had to fit, under which limit, and whose
// limit a kill was at. None of it depends on a setting.
#pragma once

#include "common/record/record.hpp"

namespace highwater {

// A program's code is page cache, and so no part of the need, but a job with no room for it only
// thrashes. A short job can end before its mapped files are scanned, so this much is assumed.
constexpr Bytes least_code_size = mib(8);

// From the record's own figures, whatever its `footprint` says. Missing without a need.
std::optional<JobFootprint> measure_footprint(const Record& record);

// Accounting takes a step's footprint when the last task exits, and the record is made a moment
// later. By then slurmstepd has grown by some pages, which could round the advice up in the record
// alone. So the figure that accounting took stands, unless the job has since held a MiB more.
std::optional<JobFootprint> settled(const std::optional<JobFootprint>& in_accounting,
                                    const std::optional<JobFootprint>& latest);

// The footprint for each of so many CPUs or GPUs.
Footprint per_unit(const Footprint& whole, std::uint64_t units);

// The step's share of the job's memory on this node, and the option of its own srun that set it.
// Where the record does not say, they are inferred from the limits.
std::optional<Bytes> share_of(const Record& record, const StepRecord& step);
std::optional<MemoryOption> own_option_of(const Record& record, const StepRecord& step);

// Whether a step's share shows that it has an option of its own: it is less than the job's, and is
// not what some of the job's CPUs or GPUs bring.
std::optional<MemoryOption> option_behind_share(const JobFacts& job, std::string_view step,
                                                Bytes share, std::uint32_t nodes = 1);

// For a step with an option of its own: its footprint for each unit of that option.
std::optional<Footprint> own_footprint(const Record& record, const StepRecord& step);

// Which limits were full when the kernel killed something.
struct Kills {
    bool at_step_limit = false;
    bool at_job_limit = false;
    bool node_ran_out = false;

    [[nodiscard]] bool any() const { return at_step_limit || at_job_limit || node_ran_out; }
    Kills& operator|=(const Kills& other);
};

// `usage` is the job's or one of its steps'. Where the kernel's log did not name the limit, it is
// the one that the figures came close to.
Kills kills_in(const Record& record, const Usage& usage);

// How a step's need moved, from the most worrying to the least.
enum class Trend {
    climbing,  // it had been rising steadily for long, right up to its peak
    changing,
    flat,  // it had reached its peak by half time
};

Trend trend_of(const StepRecord& step);

// The files that are no part of the need but were mapped, or were read over and over. Without room
// for them a job survives, but crawls.
Bytes files_in_use(const Usage& usage);

// The most that may have been waiting to be written to a network file system.
Bytes unwritten_network_files(const Record& record, const Usage& usage);

// How much more cache would have saved reading evicted pages again, if that cost time.
std::optional<Bytes> cache_shortfall(const Usage& usage);

// The lower of memory.max and memory.high: past the second, the kernel slows a job to a crawl.
std::optional<Bytes> usable_limit(const Usage& usage);

}  // namespace highwater
