// The GPUs of a record.
#pragma once

#include "common/record/record.hpp"

namespace highwater {

// Adds what another step saw. Each step watches all of the job's processes on its cards, so the
// peak is the highest that any saw. The time for which a card was busy is each step's own.
void merge_gpus(std::vector<GpuUse>& gpus, const std::vector<GpuUse>& others);

// Works out each card's `utilization_percent`, once the record has its steps.
void set_gpu_utilization(Record& record);

// The card with the highest peak, or null if no card's peak is known.
const GpuUse* fullest_gpu(const std::vector<GpuUse>& gpus);

// Whether the card's figures cover all of the job's time on it.
bool was_read_throughout(const GpuUse& gpu);

// The peak of one card, or of the fullest. Where readings are missing, a peak of 0 says nothing,
// and counts as unknown.
std::optional<Bytes> known_peak(const GpuUse& gpu);
std::optional<Bytes> known_peak(const std::vector<GpuUse>& gpus);

}  // namespace highwater
