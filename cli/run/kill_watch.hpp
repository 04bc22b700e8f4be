// The OOM kills while the command ran. Few sites let users read the kernel's log, so the victim is
// taken to be the largest process that ended as the cgroup's count of kills rose.
#pragma once

#include "cli/run/outcome.hpp"
#include "cli/run/place.hpp"
#include "cli/run/process_tree.hpp"

namespace highwater::run {

class KillWatch {
public:
    explicit KillWatch(const Place& place);

    void add(const TreeChanges& changes);

    // In a cgroup with strangers, a kill counts only if the command ended as if it was the victim.
    void note_outcome(const Outcome& outcome);

    [[nodiscard]] bool any() const { return count_ > 0U && ours_; }
    void describe(Usage& usage) const;

private:
    void look(const TreeChanges::Ended* suspect);
    [[nodiscard]] OomScope scope() const;

    std::unique_ptr<Cgroup> cgroup_;  // the job's, if there is one
    std::unique_ptr<Cgroup> step_;
    bool ours_;
    std::optional<std::uint64_t> last_count_;
    std::optional<std::uint64_t> count_;
    std::vector<OomVictim> victims_;
};

}  // namespace highwater::run
