// A run's GPUs from sacct's rows: Highwater's own cells if it left any, or else Slurm's own poll.
#pragma once

#include "common/facts/gpus.hpp"
#include "common/slurm/sacct_rows.hpp"

namespace highwater {

RunGpus gpus_of(const SacctJob& rows);

// From the nodes' records, if they list any card.
RunGpus gpus_of(std::span<const Record> nodes, const SacctJob& rows);

}  // namespace highwater
