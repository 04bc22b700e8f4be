// Which of a cluster's smaller GPUs or MIG slices a run's peak would fit.
#pragma once

#include "common/facts/run.hpp"

namespace highwater {

// A type of GPU, such as the "a100_40gb" of "gpu:a100_40gb:4".
struct GpuType {
    std::string name;
    std::uint64_t gigabytes = 0;  // as it is sold, which is more than a job can take
    bool is_slice = false;
    bool is_amd = false;
};

// Slurm does not know a card's size, so it comes from the name: "1g.10gb", "v100-32g", or a model
// that has only one size. Nothing if the name does not tell.
std::optional<GpuType> gpu_type_named(std::string_view name);

// Whether the peak is all that the run would have put on a smaller card: the run completed, every
// card was read, and nothing was reserved or unlisted.
bool gpu_peak_is_telling(const Run& run, const RunGpus& gpus);

// The smallest type that is smaller than the run's cards, and has a tenth to spare. It is of the
// same maker, and a slice only for a run that used one card.
std::optional<GpuType> smaller_gpu_for(const RunGpus& gpus, const std::vector<GpuType>& types);

}  // namespace highwater
