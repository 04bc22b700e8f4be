#include "common/advice/advice.hpp"

#include <algorithm>

namespace highwater {
namespace {

// No step is more than a tenth of the sizes that it rounds, from 100 MiB up.
Bytes typeable(Bytes size) {
    if (size <= mib(500)) return rounded_up(size, mib(10));
    if (size <= mib(1000)) return rounded_up(size, mib(50));
    if (size <= mib(5000)) return rounded_up(size, mib(100));
    if (size <= mib(10'000)) return rounded_up(size, mib(500));
    if (size <= gib(100)) return rounded_up(size, gib(1));
    return rounded_up(size, gib(5));
}

// A job that streams files evicts cache all the time and loses nothing. It suffers only if it
// reads again what was evicted, and where the kernel keeps the time, only if that took a while.
std::optional<Bytes> cache_shortfall(const Record& record) {
    const Usage& usage = record.usage;
    if (!usage.limit || !usage.refaulted || usage.timeline.empty()) return std::nullopt;
    if (*usage.refaulted < std::max(mib(32), *usage.limit / 4)) return std::nullopt;

    const auto lasted = usage.timeline.back().time - usage.timeline.front().time;
    if (usage.some_stalled && *usage.some_stalled < lasted / 100) return std::nullopt;

    // Refaults count each pass over the same pages, so they overstate what is missing.
    return std::min(*usage.refaulted, *usage.limit);
}

}  // namespace

Bytes suggest_mem(Bytes need, Bytes stepd, unsigned headroom_percent) {
    // Code is cache, and so no part of the need, but a job with no room for it only thrashes.
    constexpr Bytes code = mib(8);
    return typeable(scaled(need + stepd, 1 + headroom_percent / 100.0) + code);
}

Bytes typical_stepd_charge(std::uint64_t steps, std::uint64_t tasks) {
    return mib(3) * steps + kib(128) * tasks;
}

std::optional<Advice> advise(const Record& record) {
    const Usage& usage = record.usage;
    if (!usage.need) return std::nullopt;

    const bool killed = usage.oom_kills > 0U;
    const auto hit_job_limit = [](const OomVictim& victim) {
        return victim.scope == OomScope::job;
    };
    const Bytes stepd = record.stepd.value_or(Bytes{});
    Bytes need = usage.need->estimate;
    if (usage.limit && std::ranges::any_of(usage.oom_victims, hit_job_limit)) {
        need = std::max(need, *usage.limit - stepd);
    }

    Advice advice;
    advice.mem = suggest_mem(need, stepd, record.headroom_percent);
    advice.more_than = killed || record.partial();
    if (const auto shortfall = cache_shortfall(record); shortfall && !killed) {
        advice.with_cache = typeable(std::max(advice.mem, *usage.limit) + *shortfall);
    }

    const JobFacts& job = record.job;
    if (job.requested && job.requested_per_cpu > Bytes{}) {
        const auto cpus =
            std::max<std::uint64_t>(1, job.requested->count / job.requested_per_cpu->count);
        const Bytes share = rounded_up(rounded_up(advice.mem, Bytes{cpus}) / cpus, mib(1));
        advice.mem_per_cpu = share < mib(100) ? share : typeable(share);
    }
    return advice;
}

std::string to_json(const Record& record) {
    const auto advice = advise(record);
    if (!advice) return to_json(record, {});
    const auto in_mib = [](const std::optional<Bytes>& size) {
        return size ? std::optional(size->count / mib(1).count) : std::nullopt;
    };
    Suggestion suggestion;
    suggestion.mem_mib = in_mib(advice->mem);
    suggestion.mem_per_cpu_mib = in_mib(advice->mem_per_cpu);
    suggestion.with_cache_mib = in_mib(advice->with_cache);
    suggestion.is_minimum = advice->more_than;
    return to_json(record, suggestion);
}

bool is_uncertain(const Need& need) {
    return need.high && *need.high - need.estimate > std::max(mib(16), need.estimate / 10);
}

}  // namespace highwater
