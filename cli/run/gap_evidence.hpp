// What processes say about the time between samples, as far as their owner may ask.
//
// This stands in for HighWaterMarks, which needs root's exit records. Of a process that has ended
// we learn only its page faults, from its parent's counters, and in the end the largest peak of
// any, from wait().
#pragma once

#include <array>

#include "cli/run/process_tree.hpp"
#include "common/model/gap.hpp"
#include "common/model/high_water_marks.hpp"

namespace highwater::run {

class GapEvidence {
public:
    explicit GapEvidence(const NodeTraits& node) : node_(node) {}

    // Returns the largest process in the gap, without its command, and the level at that moment.
    // `huge_unmapped` is how many huge pages the whole node gave up in the gap.
    std::optional<ProcessSighting> add(const Sample& start, const Sample& end,
                                       const ProcessTree& tree, const TreeChanges& changes,
                                       std::optional<std::uint64_t> huge_unmapped = std::nullopt);

    struct Summary {
        ProcessEvidence evidence;
        WallTime time;  // of the highest level
    };

    // `largest_reaped` is the highest resident size of any process that has ended: ru_maxrss.
    [[nodiscard]] Summary summary(Bytes largest_reaped) const;

private:
    // A gap in which processes ended, after faults that we did not see.
    struct UnseenExit {
        WallTime time;
        Bytes level;     // without those faults
        Bytes faulted;   // the most that they can have allocated
        Bytes resident;  // the least that the process which had them began the gap with

        [[nodiscard]] bool covers(const UnseenExit& other) const;
    };

    void note_unowned(const Breakdown& held, const ProcessTree& tree);
    void note_late_growth(const MemoryReading& memory, const ProcessTree& tree);
    void add_ending(const UnseenExit& ending);

    NodeTraits node_;

    // Anonymous memory that no process showed, at the last two samples, and the part that was new.
    std::array<Bytes, 2> unowned_{Bytes::max(), Bytes::max()};
    Bytes in_transit_;

    // What the processes showed beyond the cgroup at the last sample has these two causes.
    Bytes late_growth_;    // they grew between its reading and theirs
    Bytes counted_twice_;  // they share pages since a fork

    // Each is the highest of any gap.
    std::size_t processes_ = 0;
    Bytes sampled_;
    Bytes not_anonymous_;  // at a sample
    Bytes certain_;        // by samples, and by high-water marks that rose
    Bytes likely_;         // also by faults below an earlier mark
    Bytes possible_;       // if all processes had their peaks at once
    Bytes by_faults_;      // if every fault allocated, and nothing was freed
    Bytes with_tmpfs_;     // if all that was written to no disk was a tmpfs file
    WallTime likely_at_;
    WallTime with_tmpfs_at_;
    std::vector<UnseenExit> endings_;  // none covers another
};

}  // namespace highwater::run
