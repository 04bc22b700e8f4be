// What to ask for next time.
#pragma once

#include "common/record/json.hpp"

namespace highwater {

// The need, what slurmstepd is charged, room for the program's own code, and the headroom,
// rounded up to a number that a person would type. Always whole MiB.
Bytes suggest_mem(Bytes need, Bytes stepd, unsigned headroom_percent);

// What to allow for slurmstepd where its charge was not measured, as in Slurm's accounting.
Bytes typical_stepd_charge(std::uint64_t steps, std::uint64_t tasks);

struct Advice {
    Bytes mem;
    std::optional<Bytes> mem_per_cpu;  // if the job asked that way

    // The job was killed or its record is cut short, so `mem` is only the least worth trying.
    bool more_than = false;

    // Set if evicted cache had to be read again: the --mem that would have kept it.
    std::optional<Bytes> with_cache;
};

// For this node alone. There is none without a measured need.
std::optional<Advice> advise(const Record& record);

// The record with its own suggestion.
std::string to_json(const Record& record);

// Whether the high bound is more than 10% and 16 MiB above the estimate.
bool is_uncertain(const Need& need);

}  // namespace highwater
