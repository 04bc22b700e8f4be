// Adds up the memory of processes that have no cgroup of their own, counting each page once.
//
// Resident sizes are cheap to read, but count a shared page for each process. PSS does not, but
// takes a walk through the page tables. So the sum follows the resident sizes, less what each
// process is known to share, and PSS corrects that whenever it could change the peak.
#pragma once

#include "cli/run/process_tree.hpp"
#include "common/model/memory.hpp"
#include "common/model/pace.hpp"

namespace highwater::run {

class SharedPages {
public:
    explicit SharedPages(Clock::time_point now);

    // Call this after each update of the tree. `peak` is the need so far.
    Breakdown add_up(ProcessTree& tree, const TreeChanges& changes, Bytes peak,
                     Clock::time_point now);

    // Whether a reading of PSS is wanted, and can be afforded.
    [[nodiscard]] bool is_due(Clock::time_point now) const {
        return wanted_ && now >= budget_.affords_at();
    }

    // The most that can have been held, if every fault in a forked process copied a page.
    [[nodiscard]] Bytes most() const { return most_; }

    // The CPU time of reading PSS, which has a budget of its own.
    [[nodiscard]] Microseconds time_spent() const { return time_spent_; }

private:
    void note_changes(const std::vector<Process*>& family);

    Budget budget_;
    Microseconds time_spent_{};
    bool wanted_ = false;
    Bytes doubt_;         // how far the sum can have strayed since PSS was read
    Bytes maybe_copied_;  // the part of that which is copy-on-write
    Bytes most_;
};

}  // namespace highwater::run
