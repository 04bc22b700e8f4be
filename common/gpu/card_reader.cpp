#include "common/gpu/card_reader.hpp"

#include <algorithm>

namespace highwater {

std::optional<CardSample> CardReader::sample(bool wanted) {
    const auto listed = driver_->processes(card_);
    if (!listed) return std::nullopt;
    CardSample sample{Clock::now(), wall_now(), {}, {}, {}};

    // A process stays listed for a moment after /proc has lost it, so its owner is remembered.
    std::map<pid_t, Owner> recent = std::exchange(owners_, {});
    std::size_t own = 0;
    for (const auto& [pid, held] : *listed) {
        Owner& owner = recent.try_emplace(pid, Owner::unknown).first->second;
        if (owner == Owner::unknown) owner = owner_of(pid, *watch_);
        owners_[pid] = owner;
        own += owner == Owner::step ? 1 : 0;
    }

    auto shares =
        own > 0 && own < listed->size() ? driver_->utilization_by_process(card_) : std::nullopt;
    for (const auto& [pid, held] : *listed) {
        sample.processes.push_back(
            {owners_[pid], held, shares ? std::optional((*shares)[pid]) : std::nullopt});
    }
    if (wanted || own > 0) {
        sample.load = driver_->load(card_);
        sample.accounted = read_accounting(std::move(recent));
    }
    return sample;
}

// `recent` has the processes of this sample and of the one before.
std::optional<std::vector<AccountedPeak>> CardReader::read_accounting(
    std::map<pid_t, Owner> recent) {
    const auto pids = driver_->accounted_pids(card_);
    if (!pids) return std::nullopt;
    const std::set<pid_t> before = std::exchange(accounted_, {pids->begin(), pids->end()});

    std::vector<AccountedPeak> peaks;
    for (const pid_t pid : accounted_) {
        const auto seen = recent.find(pid);
        if (seen == recent.end() ? before.contains(pid) : seen->second == Owner::stranger) continue;
        const auto process = driver_->accounted(card_, pid);
        if (!process) return std::nullopt;
        if (seen != recent.end()) {
            peaks.push_back({seen->second, process->peak});
        } else if (process->started >= watch_->began) {
            peaks.push_back({Owner::unknown, process->peak});
        }
    }

    // The driver forgets the oldest of its dead processes, and there is no bound without them.
    const bool complete = std::ranges::all_of(recent, [&](const auto& entry) {
        return entry.second == Owner::stranger || accounted_.contains(entry.first);
    });
    return complete ? std::optional(std::move(peaks)) : std::nullopt;
}

}  // namespace highwater
