#include "common/advice/retry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.hpp"

namespace highwater {
namespace {

constexpr std::string_view policy_mark = "highwater-retry:";

// A job that was often preempted still gets its request back. This only rules out an endless loop.
constexpr unsigned most_restarts_if_lowered = 100;

}  // namespace

std::string policy_word(const RetryPolicy& policy) {
    std::vector<std::string> parts;
    if (policy.grows) parts.emplace_back("grow");
    if (policy.max) parts.push_back("max=" + mem_option_text(*policy.max));
    if (policy.before) parts.push_back("before=" + mem_option_text(*policy.before));
    if (policy.appends) parts.emplace_back("append");
    return std::string(policy_mark) + joined(parts, ",");
}

RetryPolicy policy_in(std::string_view text) {
    RetryPolicy policy;
    for (std::string_view word : split(text, ' ')) {
        if (!word.starts_with(policy_mark)) continue;
        word.remove_prefix(policy_mark.size());
        for (std::string_view value : split(word, ',')) {
            const std::string_view key = take_until(value, '=');
            if (key == "grow") policy.grows = true;
            if (key == "max") keep_larger(policy.max, parse_size(value));
            if (key == "before") keep_larger(policy.before, parse_size(value));
            if (key == "append") policy.appends = true;
        }
    }
    return policy;
}

Result<MemoryOption> next_request(const RetryPolicy& policy, const KilledRun& run,
                                  unsigned most_retries) {
    const Bytes asked = run.asked.size;
    const Bytes max = policy.max.value_or(Bytes::max());
    const Bytes ceiling = std::min(max, run.allowed.value_or(Bytes::max()));
    const bool lowered = asked < policy.before;

    if (!lowered) {
        if (!policy.grows) return fail("that is all that it asked for; --mem-retry goes higher");
        if (asked >= max) return fail("it has reached the MAX of --mem-retry");
        if (asked >= ceiling) return fail("its nodes, partition or account allow no more");
    }
    if (run.restarts >= (lowered ? most_restarts_if_lowered : most_retries)) {
        return fail(fmt::format("it has been restarted {} times", run.restarts));
    }
    if (lowered) return MemoryOption{run.asked.per, *policy.before};

    const bool last_try = policy.max && run.restarts + 1 >= most_retries;
    const Bytes wanted = last_try ? max : std::max(run.advised, asked * 2);
    return MemoryOption{run.asked.per, std::min(wanted, ceiling)};
}

}  // namespace highwater
