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
};

// Hands over each run once and whole, roughly from the oldest to the newest. A job that was
// cancelled before it started has no run.
Result<> for_each_ended_run(const EndedQuery& query, const SacctParser::Handler& take);

}  // namespace highwater
