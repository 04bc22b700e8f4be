// Every run that ended in a period, however long, asked for in pieces that slurmdbd can bear.
#pragma once

#include "common/slurm/sacct.hpp"

namespace highwater {

// In whole seconds. `to` is the first that is no part of it.
struct Period {
    WallTime from;
    WallTime to;

    [[nodiscard]] bool contains(const std::optional<WallTime>& time) const {
        return time >= from && time < to;
    }
};

struct EndedQuery {
    Period period;
    Sacct::Options filters = {};  // such as --allusers
    std::optional<std::string> clusters = {};
    Milliseconds time_limit = 2min;  // for each call of sacct

    // Told how many jobs have been read, and how many have been found so far.
    std::function<void(std::uint64_t read, std::uint64_t found)> progress = {};

    std::chrono::seconds first_window = 1h;

    // One user has few enough jobs for that, and it saves calls.
    void start_with_whole_period() { first_window = (period.to - period.from) / 1s * 1s; }
};

// Lists the jobs' own rows in windows of time, from the newest to the oldest. A window that
// slurmdbd refuses, as under MaxQueryTimeRange, is halved. A job comes once for each window that it
// touches.
using WindowHandler = std::function<void(const Period& window, const Sacct::Cells& cells)>;
Result<> list_in_windows(const EndedQuery& query, std::string_view fields,
                         const WindowHandler& take);

// Hands over each run once and whole, roughly from the oldest to the newest. A job that was
// cancelled before it started has no run.
Result<> for_each_ended_run(const EndedQuery& query, const SacctParser::Handler& take);

}  // namespace highwater
