// What one step's own processes did on its GPUs, for Slurm's accounting.
#pragma once

#include "common/base/units.hpp"

namespace highwater {

struct StepGpuUse {
    std::optional<Bytes> held;  // on the fullest card, as is the next
    std::optional<Bytes> peak;
    std::optional<unsigned> utilization;  // in percent, added up over the cards as Slurm does
    std::optional<Microseconds> busy;
    std::optional<unsigned> mean_utilization = std::nullopt;

    // The fullest card is unknown unless every card is known.
    void add_card(const StepGpuUse& card) {
        held = held && card.held ? std::max(held, card.held) : std::nullopt;
        peak = peak && card.peak ? std::max(peak, card.peak) : std::nullopt;
        utilization = sum_if_known(utilization, card.utilization);
        busy = sum_if_known(busy, card.busy);
    }
};

}  // namespace highwater
