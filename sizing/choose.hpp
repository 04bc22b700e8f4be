// Sizes a job as it is submitted, from its owner's earlier runs.
#pragma once

#include "common/advice/sizing.hpp"
#include "common/base/result.hpp"

namespace highwater {

// Waits two seconds at most for slurmdbd, whose answer is kept for the next submissions. If it is
// late, the previous answer is used. The error completes "the request stands, as ...".
Result<Sizing> choose(std::string_view name, const JobShape& shape, const MemoryOption& request);

}  // namespace highwater
