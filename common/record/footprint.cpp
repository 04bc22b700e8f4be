#include "common/record/footprint.hpp"

#include <algorithm>

namespace highwater {
namespace {

Footprint footprint_of(const Record& record, const Usage& usage, Bytes stepd) {
    const Need need = usage.need.value_or(Need{});

    // What another cgroup was charged for is charged to this job when it comes first.
    const Bytes besides =
        stepd + usage.locked_files.value_or(Bytes{}) + usage.uncharged_shared.value_or(Bytes{});
    Bytes files = files_in_use(usage);
    if (const Bytes unwritten = unwritten_network_files(record, usage); unwritten > Bytes{}) {
        files = std::max(files, least_code_size) + unwritten;
    }
    Bytes most = std::max(need.estimate, need.high.value_or(Bytes{})) + besides + files;

    const bool has_no_bound = record.source != Source::pss && !need.high;
    if (has_no_bound || cache_shortfall(usage)) {
        keep_larger(most, usage.limit.value_or(record.job.requested.value_or(Bytes{})));
    }
    return {need.estimate + besides, most};
}

bool came_close(const Usage& usage, Bytes stepd) {
    const auto limit = usable_limit(usage);
    if (!limit) return false;
    const Bytes charged = std::max(usage.charged_peak.value_or(Bytes{}),
                                   estimate_of(usage).value_or(Bytes{}) + stepd);
    return usage.limit_hits > 0U || charged >= scaled(*limit, 0.75);
}

OomScope scope_of_kills(const Record& record, const Usage& usage) {
    if (!usage.oom_victims.empty()) {
        return std::ranges::min(usage.oom_victims, {}, &OomVictim::scope).scope;
    }
    const bool may_be_full = came_close(usage, {}) || !usage.need;
    if (may_be_full && usage.limit && usage.limit < record.usage.limit) return OomScope::step;
    return may_be_full || came_close(record.usage, record.stepd.value_or(Bytes{})) ? OomScope::job
                                                                                   : OomScope::node;
}

Bytes highest_need_by(const std::vector<Moment>& timeline, WallTime time) {
    Bytes highest;
    for (const Moment& point : timeline) {
        if (point.time <= time) keep_larger(highest, point.held.need());
    }
    return highest;
}

}  // namespace

std::optional<JobFootprint> measure_footprint(const Record& record) {
    if (!record.usage.need) return std::nullopt;
    JobFootprint footprint{footprint_of(record, record.usage, record.stepd.value_or(Bytes{})), {}};
    const auto option = record.job.option();
    if (!option || option->per == Per::node || !record.job.requested) return footprint;

    // A step that follows the job's --mem-per-cpu is limited to what its own CPUs bring. slurmstepd
    // is outside that limit on cgroup v2, and part of the step's need on v1.
    footprint.unit = per_unit(footprint.node, option->units_in(*record.job.requested));
    for (const StepRecord& step : record.steps) {
        const Bytes share = share_of(record, step).value_or(Bytes{});
        if (share >= record.job.requested || own_option_of(record, step)) continue;
        footprint.unit->cover(
            per_unit(footprint_of(record, step.usage, {}), option->units_in(share)));
    }
    return footprint;
}

std::optional<JobFootprint> settled(const std::optional<JobFootprint>& in_accounting,
                                    const std::optional<JobFootprint>& latest) {
    const bool stands = in_accounting && latest &&
                        latest->node.held < in_accounting->node.held + mib(1) &&
                        latest->node.most < in_accounting->node.most + mib(1);
    return stands ? in_accounting : latest;
}

Footprint per_unit(const Footprint& whole, std::uint64_t units) {
    return {divided_up(whole.held, units),
            divided_up(std::max(whole.most, whole.held + least_code_size), units)};
}

std::optional<Bytes> share_of(const Record& record, const StepRecord& step) {
    if (step.request.share) return step.request.share;
    const auto& job_limit = record.usage.limit;
    if (!record.job.requested || !job_limit || !step.usage.limit || step.usage.limit >= job_limit) {
        return record.job.requested;
    }
    const Bytes share = scaled(*record.job.requested, ratio(*step.usage.limit, *job_limit));
    return rounded_up(share - kib(512), mib(1));
}

std::optional<MemoryOption> own_option_of(const Record& record, const StepRecord& step) {
    if (step.request.own_option || step.request.whole_job) return step.request.own_option;
    const auto share = share_of(record, step);
    return share ? option_behind_share(record.job, step.id, *share) : std::nullopt;
}

std::optional<MemoryOption> option_behind_share(const JobFacts& job, std::string_view step,
                                                Bytes share, std::uint32_t nodes) {
    const auto option = job.option();
    if (!option || !is_srun(step) || share >= job.requested) return std::nullopt;
    const bool follows_job = option->per != Per::node &&
                             (share * nodes).count % option->size.count < (mib(1) * nodes).count;
    return follows_job ? std::nullopt : std::optional(MemoryOption{Per::node, share});
}

std::optional<Footprint> own_footprint(const Record& record, const StepRecord& step) {
    const auto own = own_option_of(record, step);
    if (!own || !step.usage.need) return std::nullopt;
    return per_unit(footprint_of(record, step.usage, {}),
                    own->units_in(share_of(record, step).value_or(own->size)));
}

Kills& Kills::operator|=(const Kills& other) {
    keep_larger(at_step_limit, other.at_step_limit);
    keep_larger(at_job_limit, other.at_job_limit);
    keep_larger(node_ran_out, other.node_ran_out);
    return *this;
}

// A step that has asked for all of the job's memory meets the job's limit first, as slurmstepd and
// the batch script count there too. Raising only the job's limit would not help it.
Kills kills_in(const Record& record, const Usage& usage) {
    if (usage.oom_kills <= 0U) return {};
    const OomScope scope = scope_of_kills(record, usage);
    const bool step_was_full_too = scope == OomScope::job && came_close(usage, {});
    return {scope == OomScope::step || step_was_full_too, scope == OomScope::job,
            scope == OomScope::node};
}

Trend trend_of(const StepRecord& step) {
    const auto& timeline = step.usage.timeline;
    if (timeline.empty()) return Trend::changing;
    const Moment& peak =
        *std::ranges::max_element(timeline, {}, [](const Moment& at) { return at.held.need(); });
    const Bytes top = std::max(peak.held.need(), estimate_of(step.usage).value_or(Bytes{}));
    const WallTime half_time = step.started + (step.updated - step.started) / 2;
    if (same_level(highest_need_by(timeline, half_time), top)) return Trend::flat;

    // A steady climb has gained in both of the last two quarters of the time up to its peak.
    const Milliseconds rising = peak.time - timeline.front().time;
    const Bytes at_half = highest_need_by(timeline, peak.time - rising / 2);
    const Bytes at_three_quarters = highest_need_by(timeline, peak.time - rising / 4);
    const Bytes gain = std::min(at_three_quarters - at_half, top - at_three_quarters);

    // A program that fills an allocation also rises steadily, but at hundreds of MiB a second, and
    // it stops when the allocation is full.
    const bool slowly = top - at_half < scaled(mib(32), in_seconds(rising / 2));
    const bool for_long = rising >= 1min || (rising >= 2s && slowly);
    return for_long && gain >= top / 16 ? Trend::climbing : Trend::changing;
}

Bytes files_in_use(const Usage& usage) {
    const Bytes locked =
        usage.locked_files.value_or(Bytes{}) + (usage.peak ? usage.peak->held.locked : Bytes{});
    const Bytes mapped = usage.mapped_files.value_or(Bytes{}) - locked;

    // While nothing is evicted, a file that is read once leaves as much cache as was read.
    Bytes cache;
    for (const Moment& point : usage.timeline) keep_larger(cache, point.held.cache);
    const auto limit = usable_limit(usage);
    const bool evicted =
        limit && cache + estimate_of(usage).value_or(Bytes{}) > scaled(*limit, 0.9);
    const bool reread = !evicted && usage.read >= cache * 3;
    return std::max({mapped, usage.reread_files.value_or(Bytes{}), reread ? cache : Bytes{}});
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
