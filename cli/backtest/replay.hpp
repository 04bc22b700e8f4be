// Replays jobs through the rule of --mem-auto.
#pragma once

#include <array>
#include <vector>

#include "common/advice/sizing.hpp"

namespace highwater::cli {

struct ReplayedJob {
    PastRun run;  // with a need of 0 if that is not known
    std::string user;
    std::string name;
    WallTime submitted;
    WallTime started;
    WallTime ended;
    std::optional<Bytes> request;  // on a node
    bool batch = true;
};

// Why a job's request would have stood.
enum class Kept { not_batch, unnamed, unmeasured, too_few_runs, too_little_to_save };

struct Grant {
    std::optional<Bytes> size;
    std::optional<Kept> kept;
};

// What each job would have been granted on a node, in the order given. A job sees only its owner's
// runs that had ended before it was submitted.
std::vector<Grant> replay(const std::vector<ReplayedJob>& jobs);

// Over the jobs that completed with a known need and request.
struct Outcome {
    std::uint64_t jobs = 0;
    std::uint64_t lowered = 0;
    std::uint64_t killed = 0;
    std::array<std::uint64_t, 5> kept{};  // for each reason
    double needed_gib_hours = 0;
    double requested_gib_hours = 0;

    // A killed run wastes all of its grant for all of its time, and runs again at its request.
    double granted_gib_hours = 0;
};

Outcome outcome_of(const std::vector<ReplayedJob>& jobs, const std::vector<Grant>& grants);

}  // namespace highwater::cli
