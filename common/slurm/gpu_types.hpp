// The types of GPU that this cluster has.
#pragma once

#include "common/advice/gpu_fit.hpp"

namespace highwater {

// Those in the partitions that this user may see, whose names tell their size. None if sinfo fails.
std::vector<GpuType> read_gpu_types();

}  // namespace highwater
