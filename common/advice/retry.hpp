// Whether a job that ran out of memory runs again, and with how much.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/base/units.hpp"
#include "common/record/request.hpp"

namespace highwater {

// Sizes are in the form of the job's own option, so for each CPU under --mem-per-cpu.
struct RetryPolicy {
    bool grows = false;                // --mem-retry
    std::optional<Bytes> max = {};     // its value
    std::optional<Bytes> before = {};  // the request, if --mem-auto or advise --apply lowered it
    bool appends = false;              // another run adds to the job's output

    [[nodiscard]] bool wanted() const { return grows || before; }
    bool operator==(const RetryPolicy&) const = default;
};

// One word, such as "highwater-retry:grow,max=8G,append". Slurm keeps it with the job.
std::string policy_word(const RetryPolicy& policy);

// What all such words in a text add up to. The text is the user's, and the rest of it is ignored.
RetryPolicy policy_in(std::string_view text);

// How long a retry waits for a slurmctld that is down. Slurm's own slurmstepd waits for ever.
constexpr Milliseconds longest_retry = 6h;

struct KilledRun {
    MemoryOption asked;
    Bytes advised;                 // by the adviser, in the same form
    std::optional<Bytes> allowed;  // by the job's nodes, partition and account
    unsigned restarts = 0;
};

// The error completes "it will not run again, as ...".
Result<MemoryOption> next_request(const RetryPolicy& policy, const KilledRun& run,
                                  unsigned most_retries);

}  // namespace highwater
