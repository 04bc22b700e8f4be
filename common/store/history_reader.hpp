// Finds a job's records in the history. Their owner can edit them, so nothing that root does may
// rest on them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/store/record_lines.hpp"

namespace highwater {

// All but the owner may be unknown, and more files are then read.
struct HistoryQuery {
    uid_t owner = 0;
    std::vector<std::string> nodes = {};
    WallTime since = {};  // a record of steps that began earlier is another run's
    std::optional<WallTime> ended = {};
};

// Reads as the owner. The error's code is EPERM for anyone else but root.
Result<> search_history(const std::string& history, const HistoryQuery& where,
                        RecordSearch& search);

// The days on which records of one user arrived, for a caller with many jobs to look for.
class HistoryDays {
public:
    // Reads as the owner. What cannot be read has no days.
    HistoryDays(const std::string& history, uid_t owner);

    // Whether a search for a job that ran in this period would open any day.
    [[nodiscard]] bool may_have(WallTime since, WallTime ended) const;

private:
    std::set<WallTime> days_;  // their starts
};

}  // namespace highwater
