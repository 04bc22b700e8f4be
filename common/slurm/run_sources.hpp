// Picks the best source for each run. Every command and --mem-auto go through this, so they agree.
#pragma once

#include <map>

#include "common/slurm/sacct_run.hpp"
#include "common/slurm/site.hpp"
#include "common/store/history_reader.hpp"

namespace highwater {

// MUNGE refuses a node whose clock is further than this from the controller's.
constexpr Milliseconds most_clock_skew = 5min;

// Whether the node ran no step of the job, or only an idle extern step.
bool is_idle_node(const Record& node);

// Leaves those out, and puts the batch step's node first, since it knows the most about the job.
void drop_idle_nodes(std::vector<Record>& nodes);

// The records of a run's nodes.
struct RecordedNodes {
    std::vector<Record> working;  // as drop_idle_nodes() leaves them
    std::size_t count = 0;        // with the idle ones

    explicit RecordedNodes(std::vector<Record> nodes = {});
};

class RunSources {
public:
    // `dir`, if given, stands for the site's state folder.
    explicit RunSources(const Site& site, const std::optional<std::string>& dir = {});

    // For a program that root runs, which must not act on figures that a job's owner can edit.
    void distrust_others_history() { trusts_others_history_ = false; }

    // Accounting, if Highwater has left the whole run there, since no user can edit that. Otherwise
    // this node's record or the history, if either has the run. Otherwise accounting after all.
    // If it reads the history, it leaves the records in `history`, to spare a second reading.
    [[nodiscard]] Run best(const SacctJob& rows, RecordedNodes* history = nullptr) const;

    // One record for each node of the run that has one in the history. The error's code is ESRCH
    // if there is none, and EPERM if the history is not this user's to read.
    [[nodiscard]] Result<std::vector<Record>> in_history(const SacctJob& rows) const;

private:
    [[nodiscard]] std::vector<Record> on_this_node(const SacctJob& rows) const;

    [[nodiscard]] bool may_read_history_of(uid_t owner) const;
    [[nodiscard]] bool history_may_have(const SacctJob& rows) const;

    Settings settings_;
    bool has_spank_plugin_;
    uid_t viewer_ = geteuid();
    bool trusts_others_history_ = true;

    // Each is listed at its first use, so that a run without a record costs no system call.
    mutable std::optional<Result<std::vector<std::uint32_t>>> ended_here_;
    mutable std::map<uid_t, HistoryDays> history_days_;
};

Error not_in_history(const std::string& history, std::string_view job);

}  // namespace highwater
