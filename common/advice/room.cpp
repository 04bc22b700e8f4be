#include "common/advice/room.hpp"

#include <algorithm>

namespace highwater {
namespace {

// Code is cache, and so no part of the need, but a job with no room for it only thrashes.
constexpr Bytes room_for_code = mib(8);

double headroom_of(const Record& record) { return 1 + record.headroom_percent / 100.0; }

// The share of a request that the job can use. AllowedRAMSpace can put it below 1. More than the
// request is never counted on, because Slurm throttles a job there on cgroup v2.
double usable_share(const Record& record) {
    const auto limit = usable_limit(record.usage);
    if (limit <= Bytes{} || record.job.requested <= Bytes{}) return 1;
    double share = ratio(*limit, *record.job.requested);

    // Slurm also caps a limit by the node's memory, which says nothing about a smaller request. A
    // smaller step then shows the site's factor, unless MinRAMSpace may have raised its limit.
    constexpr Bytes above_min_ram_space = mib(100);
    for (const StepRecord& step : record.steps) {
        const auto its = usable_limit(step.usage);
        if (its && its < limit && step.request.share >= std::max(*its, above_min_ram_space)) {
            keep_larger(share, ratio(*its, *step.request.share));
        }
    }
    return std::min(1.0, share);
}

Bytes request_for(Bytes limit, const Record& record) {
    return scaled(limit, 1 / usable_share(record));
}

// The request that leaves room for this much, with the headroom and the program's own code.
Bytes request_to_hold(Bytes held, const Record& record) {
    return request_for(scaled(held, headroom_of(record)) + room_for_code, record);
}

Bytes stepd_charge(const Record& record) { return record.stepd.value_or(Bytes{}); }

Bytes cache_peak(const Usage& usage) {
    Bytes most;
    for (const Moment& point : usage.timeline) most = std::max(most, point.held.cache);
    return most;
}

// How much the need grew in the second half of the time up to its peak.
Bytes late_growth(const std::vector<Moment>& timeline) {
    const auto need_at = [](const Moment& point) { return point.held.need(); };
    const auto peak = std::ranges::max_element(timeline, {}, need_at);
    if (peak == timeline.end() || peak->time <= timeline.front().time) return {};

    const WallTime half_way = timeline.front().time + (peak->time - timeline.front().time) / 2;
    const auto after = std::find_if(timeline.begin() + 1, peak,
                                    [&](const Moment& point) { return point.time > half_way; });
    const Moment& before = *(after - 1);
    const double part = in_seconds(half_way - before.time) / in_seconds(after->time - before.time);
    return need_at(*peak) - (need_at(before) + scaled(need_at(*after) - need_at(before), part));
}

// A kill hides how much more the job wanted, and each further kill costs a whole run. So this
// allows for it to go on growing at its last rate for three times as long again, and is between
// twice and four times the limit.
Bytes need_after_kill(Bytes limit, const Usage& usage) {
    return std::clamp(limit + late_growth(usage.timeline) * 6, limit * 2, limit * 4);
}

// One cgroup, the job's or a step's, and the request that set its limit.
struct Limited {
    const Usage& usage;
    Bytes stepd;
    std::optional<Bytes> request;
    Bytes files;
    bool killed = false;
};

Bytes least_for(const Limited& cgroup, const Record& record) {
    const Usage& usage = cgroup.usage;
    const double headroom = headroom_of(record);
    const Need need = usage.need.value_or(Need{});

    // A locked file that another cgroup had cached is charged to this job when the cache is cold.
    const Bytes besides = usage.locked_files.value_or(Bytes{}) + cgroup.stepd;
    Bytes certain = need.estimate + besides;
    if (cgroup.killed) {
        const Bytes limit = usage.limit.value_or(cgroup.request.value_or(certain));
        certain = std::max(certain, need_after_kill(limit, usage));
    }
    const Bytes required = request_to_hold(certain, record);

    // The rest are precautions. They stop at the request, which is known to have been enough.
    const Bytes files = std::max(room_for_code, scaled(cgroup.files, headroom)) +
                        scaled(unwritten_network_files(record, usage), headroom);
    const Bytes most = std::max(scaled(certain, headroom), need.high.value_or(Bytes{}) + besides);
    Bytes cautious = request_for(most + files, record);
    if (!cgroup.request || cgroup.killed) return cautious;

    const bool has_no_bound = record.source && record.source != Source::pss && !need.high;
    if (has_no_bound || cache_shortfall(usage)) cautious = *cgroup.request;
    return std::max(required, std::min(cautious, *cgroup.request));
}

Bytes files_of(const StepRecord& step) {
    const Bytes bound = step.account ? step.account->mapped_files_at_most : Bytes{};
    return std::max(bound, files_in_use(step.usage));
}

// slurmstepd is outside a step's limit on cgroup v2, and part of its need on v1.
Bytes least_for_step(const Record& record, const StepRecord& step, bool killed) {
    return least_for({step.usage, {}, share_of(record, step), files_of(step), killed}, record);
}

Bytes divided_up(Bytes size, std::uint64_t parts) { return rounded_up(size, Bytes{parts}) / parts; }

bool came_close(const Usage& usage, Bytes stepd) {
    const auto limit = usable_limit(usage);
    if (!limit) return false;
    const Bytes charged = std::max(usage.charged_peak.value_or(Bytes{}),
                                   estimate_of(usage).value_or(Bytes{}) + stepd);
    return usage.limit_hits > 0U || charged >= scaled(*limit, 0.75);
}

OomScope scope_of_kills(const Record& record, const Usage& usage, bool figures_are_exact) {
    if (!usage.oom_victims.empty()) {
        return std::ranges::min(usage.oom_victims, {}, &OomVictim::scope).scope;
    }
    const bool has_lower_limit = usage.limit && usage.limit < record.usage.limit;
    if (has_lower_limit && (came_close(usage, {}) || !figures_are_exact)) return OomScope::step;
    const bool at_limit = came_close(usage, {}) || came_close(record.usage, stepd_charge(record));
    return at_limit || !figures_are_exact ? OomScope::job : OomScope::node;
}

// For a kill that the record lists in none of its steps.
bool killed_outside_steps(const Record& record) {
    return record.usage.oom_kills > 0U &&
           std::ranges::none_of(record.steps, &StepRecord::out_of_memory) &&
           scope_of_kills(record, record.usage, record.source.has_value()) != OomScope::node;
}

bool has_all_of_job(const Record& record, const StepRecord& step) {
    return share_of(record, step) >= record.job.requested;
}

bool is_srun(const StepRecord& step) {
    return step.id != "batch" && step.id != "extern" && step.id != "interactive";
}

// Accounting does not say how a job's CPUs were spread. Any node is covered if each task's own
// CPUs pay for the largest task, and for the batch script too.
Bytes least_per_unit_by_task(const Record& record, const MemoryOption& option) {
    Bytes script;
    for (const StepRecord& step : record.steps) {
        if (!is_srun(step)) keep_larger(script, estimate_of(step.usage).value_or(Bytes{}));
    }
    Bytes least;
    for (const StepRecord& step : record.steps) {
        const auto share = share_of(record, step);
        if (!step.account || !step.account->largest_task || !share) continue;
        const StepAccount& account = *step.account;
        const Bytes task = *account.largest_task + (is_srun(step) ? script : Bytes{});
        const Bytes room = room_for(task + files_of(step), record);
        keep_larger(least,
                    divided_up(room * account.tasks, option.units_in(*share * account.nodes)));
    }
    return least;
}

// A step that follows the job's --mem-per-cpu is limited to what its own CPUs bring.
Bytes least_per_unit(const Record& record, const MemoryOption& option, Bytes per_node) {
    const bool spread_unknown = !record.source && record.job.node_count > 1U;
    Bytes least;
    if (spread_unknown) least = least_per_unit_by_task(record, option);
    if (!spread_unknown || killed_by_request(record)) {
        const auto units = option.units_in(record.job.requested.value_or(Bytes{}));
        keep_larger(least, divided_up(per_node, units));
    }
    for (const StepRecord& step : record.steps) {
        const auto share = share_of(record, step);
        if (!share || has_all_of_job(record, step) || own_option_of(record, step)) continue;
        const bool killed = oom_scope_of(record, step) == OomScope::step;
        keep_larger(least,
                    divided_up(least_for_step(record, step, killed), option.units_in(*share)));
    }
    return least;
}

}  // namespace

// No step is more than a tenth of the sizes that it rounds, from 100 MiB up.
Bytes typeable(Bytes size) {
    if (size <= mib(500)) return rounded_up(size, mib(10));
    if (size <= mib(1000)) return rounded_up(size, mib(50));
    if (size <= mib(5000)) return rounded_up(size, mib(100));
    if (size <= mib(10'000)) return rounded_up(size, mib(500));
    if (size <= gib(100)) return rounded_up(size, gib(1));
    return rounded_up(size, gib(5));
}

Bytes typeable(Bytes size, Per per) {
    return per != Per::node && size < mib(100) ? rounded_up(size, mib(1)) : typeable(size);
}

Bytes room_for(Bytes need, const Record& record) {
    return request_to_hold(need + stepd_charge(record), record);
}

std::optional<LeastRequest> least_request_of(const Record& record) {
    bool killed = killed_outside_steps(record);
    Bytes files = files_in_use(record.usage);
    Bytes raised_steps;
    for (const StepRecord& step : record.steps) {
        keep_larger(files, files_of(step));
        const auto scope = oom_scope_of(record, step);
        const auto own = own_option_of(record, step);
        killed = killed || scope == OomScope::job ||
                 (scope == OomScope::step && !own && has_all_of_job(record, step));

        // The job must have room for what such a step will be given.
        if (scope == OomScope::step && (own || !has_all_of_job(record, step))) {
            keep_larger(raised_steps, least_for_step(record, step, true) -
                                          estimate_of(step.usage).value_or(Bytes{}));
        }
    }
    if (!record.usage.need && !(killed && record.job.requested)) return std::nullopt;

    const Limited job{record.usage, stepd_charge(record), record.job.requested, files, killed};
    LeastRequest least{least_for(job, record) + raised_steps, std::nullopt};
    if (const auto option = record.job.option(); option && option->per != Per::node) {
        least.per_unit = least_per_unit(record, *option, least.per_node);
    }
    return least;
}

std::optional<LeastRequest> least_request_in(const Record& record) {
    return record.least_request ? record.least_request : least_request_of(record);
}

std::optional<LeastRequest> settled(const std::optional<LeastRequest>& handed_on,
                                    const std::optional<LeastRequest>& latest) {
    const bool stands = handed_on && latest && latest->per_node < handed_on->per_node + mib(1);
    return stands ? handed_on : latest;
}

std::optional<Bytes> share_of(const Record& record, const StepRecord& step) {
    if (step.request.share) return step.request.share;
    const auto& job_limit = record.usage.limit;
    if (!record.job.requested || !step.usage.limit || step.usage.limit >= job_limit) {
        return record.job.requested;
    }
    const Bytes share = scaled(*record.job.requested, ratio(*step.usage.limit, *job_limit));
    return rounded_up(share - kib(512), mib(1));
}

std::optional<MemoryOption> own_option_of(const Record& record, const StepRecord& step) {
    if (step.request.own_option) return step.request.own_option;
    const auto job = record.job.option();
    if (!job || step.request.whole_job || !is_srun(step) || has_all_of_job(record, step)) {
        return std::nullopt;
    }
    const Bytes share = share_of(record, step).value_or(Bytes{});
    const Bytes in_all = share * (step.account ? step.account->nodes : 1);
    const bool follows_job = job->per != Per::node && in_all.count % job->size.count < mib(1).count;
    return follows_job ? std::nullopt : std::optional(MemoryOption{Per::node, share});
}

std::optional<Bytes> least_own_option(const Record& record, const StepRecord& step) {
    const auto own = own_option_of(record, step);
    if (!own) return std::nullopt;
    if (step.account && step.account->least_own_option) return step.account->least_own_option;
    const bool killed = killed_by_own_option(record, step);
    if (!step.usage.need && !killed) return std::nullopt;
    return divided_up(least_for_step(record, step, killed),
                      own->units_in(share_of(record, step).value_or(own->size)));
}

std::optional<OomScope> oom_scope_of(const Record& record, const StepRecord& step) {
    if (!step.out_of_memory()) return std::nullopt;
    if (step.account && step.account->oom_scope) return step.account->oom_scope;
    const bool exact =
        step.account ? step.account->job_on_node && !step.partial : step.usage.need.has_value();
    return scope_of_kills(record, step.usage, exact);
}

bool killed_by_request(const Record& record) {
    return killed_outside_steps(record) ||
           std::ranges::any_of(record.steps, [&](const StepRecord& step) {
               const auto scope = oom_scope_of(record, step);
               return scope == OomScope::job ||
                      (scope == OomScope::step && !own_option_of(record, step));
           });
}

// A step that has asked for all of the job's memory meets the job's limit first, as slurmstepd
// and the batch script count there too. Raising only the job's would not help it.
bool killed_by_own_option(const Record& record, const StepRecord& step) {
    const auto scope = oom_scope_of(record, step);
    if (!scope || !own_option_of(record, step)) return false;
    return scope == OomScope::step || (scope == OomScope::job && came_close(step.usage, {}));
}

Bytes files_in_use(const Usage& usage) {
    const Bytes locked =
        usage.locked_files.value_or(Bytes{}) + (usage.peak ? usage.peak->held.locked : Bytes{});
    const Bytes mapped = usage.mapped_files.value_or(Bytes{}) - locked;

    // While nothing is evicted, a file that is read once leaves as much cache as was read.
    const Bytes cache = cache_peak(usage);
    const auto limit = usable_limit(usage);
    const bool evicted =
        limit && cache + estimate_of(usage).value_or(Bytes{}) > scaled(*limit, 0.9);
    const bool reread = !evicted && usage.read >= cache * 3;
    return std::max(mapped, reread ? cache : Bytes{});
}

// A writer to a local disk is slowed down before its cgroup fills with dirty pages. A writer to
// NFS is not, and is killed if a slow server leaves nothing to reclaim.
Bytes unwritten_network_files(const Record& record, const Usage& usage) {
    return record.may_write_to_network ? usage.dirty_peak.value_or(Bytes{}) : Bytes{};
}

// A job that streams files evicts cache all the time and loses nothing. It suffers only if it
// reads again what was evicted, and where the kernel keeps the time, only if that took a while.
std::optional<Bytes> cache_shortfall(const Usage& usage) {
    const auto limit = usable_limit(usage);
    if (!limit || !usage.refaulted || usage.timeline.empty()) return std::nullopt;
    if (*usage.refaulted < std::max(mib(32), *limit / 4)) return std::nullopt;

    const auto lasted = usage.timeline.back().time - usage.timeline.front().time;
    if (usage.some_stalled && *usage.some_stalled < lasted / 100) return std::nullopt;

    // Refaults count each pass over the same pages, so they overstate what is missing.
    return std::min(*usage.refaulted, *limit);
}

std::optional<Bytes> usable_limit(const Usage& usage) {
    if (usage.limit && usage.throttle_limit) return std::min(usage.limit, usage.throttle_limit);
    return usage.limit ? usage.limit : usage.throttle_limit;
}

}  // namespace highwater
