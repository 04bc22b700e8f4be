// What a run did with its GPUs, over all its nodes.
#pragma once

#include <span>

#include "common/record/record.hpp"

namespace highwater {

// How far a peak tells what size of card the job needs. Accounting stores these numbers, so they
// never change.
enum class GpuPeakKind { plain = 1, reserved = 2, beside_unlisted = 3 };

struct RunCard {
    std::string node;
    GpuUse use;  // without its timeline
};

struct RunGpus {
    std::uint32_t given = 0;
    std::vector<RunCard> cards;  // only the nodes' records tell them apart

    std::optional<Bytes> peak;  // on the fullest card
    std::optional<GpuPeakKind> peak_kind;
    std::optional<Bytes> smallest_card;
    std::optional<std::uint32_t> unused;  // cards on which no process of the job was seen
    std::optional<Microseconds> busy;     // added up over the cards
    bool whole = false;                   // every card was read, from start to end
    bool is_host_memory = false;          // so the run's need may read low

    // The figures are from Slurm's own poll, by default every 30 s. It adds up a task's cards and
    // keeps only the highest reading. So `peak` is the largest task's, on all cards together, and
    // `busy` is what it would have been had the highest reading lasted.
    bool polled = false;

    // The part of `elapsed` for which the mean card was busy, from 0 to 1.
    [[nodiscard]] std::optional<double> busy_share(Milliseconds elapsed) const;
};

RunGpus gpus_of(std::span<const Record> nodes);

// For a run that Slurm says had this many cards, some of which no record may list.
void set_given_gpus(RunGpus& gpus, std::uint32_t given);

// Whether the card had more in use, beyond what the driver lists, than the driver takes itself.
bool has_unlisted_memory(const GpuUse& gpu);

// Whether the card was watched throughout, and nothing of the job was ever on it.
bool was_never_used(const GpuUse& gpu);

GpuPeakKind peak_kind_of(const GpuUse& gpu);

}  // namespace highwater
