// A run's facts from sacct's rows. Nothing but the rows goes into them: today's slurm.conf says
// nothing about how a past run was measured.
#pragma once

#include "common/facts/run.hpp"
#include "common/slurm/sacct_rows.hpp"

namespace highwater {

Run run_of(const SacctJob& rows);

// The figures come from the nodes' records. Whose job it was, what it was given and how it ended
// come from the rows, and so does its CPU time, to agree with seff.
Run run_of(std::span<const Record> nodes, const SacctJob& rows);

// The most that a step's tasks can have needed together on one node.
std::optional<Bytes> node_bound(const SacctStep& step);

}  // namespace highwater
