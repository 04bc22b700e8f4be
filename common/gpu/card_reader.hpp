// Takes samples of one card: asks the driver, and finds out whose each process is.
#pragma once

#include <set>

#include "common/gpu/card_model.hpp"

namespace highwater {

class CardReader {
public:
    // Both must outlive it.
    CardReader(GpuDriver& driver, std::size_t card, const GpuWatch& watch)
        : driver_(&driver), card_(card), watch_(&watch) {}

    // Unless `wanted`, it reads no more than the processes of a card that the step is not on.
    std::optional<CardSample> sample(bool wanted);

private:
    std::optional<std::vector<AccountedPeak>> read_accounting(std::map<pid_t, Owner> recent);

    GpuDriver* driver_;
    std::size_t card_;
    const GpuWatch* watch_;
    std::map<pid_t, Owner> owners_;  // of the processes in the last sample
    std::set<pid_t> accounted_;      // those that the accounting listed then
};

}  // namespace highwater
