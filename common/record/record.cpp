#include "common/record/record.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <tuple>

#include "common/model/timeline.hpp"
#include "common/record/gpus.hpp"

namespace highwater {
namespace {

template <class T>
void fill_in(std::optional<T>& kept, const std::optional<T>& other) {
    if (!kept) kept = other;
}

void merge_facts(JobFacts& job, const JobFacts& other) {
    fill_in(job.name, other.name);
    fill_in(job.account, other.account);
    fill_in(job.partition, other.partition);
    keep_larger(job.node_count, other.node_count);
    keep_larger(job.restart_count, other.restart_count);
    keep_larger(job.cpus, other.cpus);
    keep_larger(job.time_limit, other.time_limit);
    keep_larger(job.requested, other.requested);
    if (!job.requested_per_cpu && !job.requested_per_gpu) {
        job.requested_per_cpu = other.requested_per_cpu;
        job.requested_per_gpu = other.requested_per_gpu;
    }
    fill_in(job.array_id, other.array_id);
    fill_in(job.array_task, other.array_task);
    fill_in(job.het_leader, other.het_leader);
    fill_in(job.het_offset, other.het_offset);
}

void merge_need(std::optional<Need>& need, const std::optional<Need>& other) {
    fill_in(need, other);
    if (!other) return;
    keep_larger(need->estimate, other->estimate);
    keep_larger(need->low, other->low);
    need->high = need->high && other->high ? std::max(need->high, other->high) : std::nullopt;
}

// Steps that ran side by side saw the same peak, and each names the largest of its own processes.
void merge_peak_process(Record& record, const Record& other) {
    const Bytes own = estimate_of(record.usage).value_or(Bytes{});
    const Bytes others = estimate_of(other.usage).value_or(Bytes{});
    const auto size = [](const Record& of) {
        return of.usage.peak_process.value_or(PeakProcess{}).size;
    };
    if (same_level(own, others) ? size(other) > size(record) : others > own) {
        record.usage.peak_process = other.usage.peak_process;
        record.peak_step = other.peak_step;
    }
}

// Each step dates a kill by when it noticed it, so only the kernel's log has their true order. A
// kill was over by the time that a later one was noticed.
void order_as_killed(std::vector<OomVictim>& victims) {
    const auto is_logged = [](const OomVictim& victim) { return victim.log_sequence.has_value(); };
    if (!std::ranges::all_of(victims, is_logged)) {
        std::ranges::stable_sort(victims, {}, &OomVictim::time);
        return;
    }
    std::ranges::stable_sort(victims, {}, &OomVictim::log_sequence);
    for (std::size_t later = victims.size(); later-- > 1;) {
        victims[later - 1].time = std::min(victims[later - 1].time, victims[later].time);
    }
}

void merge_usage(Usage& usage, const Usage& other) {
    if (estimate_of(other) > estimate_of(usage)) usage.peak = other.peak;
    if (!usage.measured_by || other.measured_by == MeasuredBy::samples) {
        usage.measured_by = other.measured_by;
    }
    merge_need(usage.need, other.need);
    if (other.latest && (!usage.latest || other.latest->time > usage.latest->time)) {
        usage.latest = other.latest;
    }
    keep_larger(usage.charged_peak, other.charged_peak);
    keep_larger(usage.limit, other.limit);
    keep_larger(usage.throttle_limit, other.throttle_limit);
    keep_larger(usage.dirty_peak, other.dirty_peak);
    keep_larger(usage.mapped_files, other.mapped_files);
    keep_larger(usage.locked_files, other.locked_files);
    keep_larger(usage.uncharged_shared, other.uncharged_shared);
    keep_larger(usage.reread_files, other.reread_files);
    keep_larger(usage.address_space, other.address_space);
    keep_larger(usage.heap_follows_limit, other.heap_follows_limit);
    keep_larger(usage.limit_hits, other.limit_hits);
    keep_larger(usage.refaulted, other.refaulted);
    keep_larger(usage.some_stalled, other.some_stalled);
    keep_larger(usage.all_stalled, other.all_stalled);
    keep_larger(usage.pss_peak, other.pss_peak);
    keep_larger(usage.huge_pages_peak, other.huge_pages_peak);

    // Each step reports only its own CPU time, reading and kills.
    usage.read = sum_of_known(usage.read, other.read);
    usage.cpu = sum_of_known(usage.cpu, other.cpu);
    usage.oom_kills = sum_of_known(usage.oom_kills, other.oom_kills);
    auto& victims = usage.oom_victims;
    victims.insert(victims.end(), other.oom_victims.begin(), other.oom_victims.end());
    order_as_killed(victims);
    victims.resize(std::min(victims.size(), most_victims));

    Timeline timeline;
    timeline.add(usage.timeline);
    timeline.add(other.timeline);
    usage.timeline = timeline.points();
}

// A measured step that comes without a footprint, from an older release, leaves it unknown.
void merge_footprint(Record& record, const Record& other) {
    if (!other.usage.need) return;
    if (!record.usage.need || !other.footprint) {
        record.footprint = other.footprint;
    } else if (record.footprint) {
        record.footprint->cover(*other.footprint);
    }
}

// The steps worth listing are the batch and extern steps, the one at the peak, those that went
// wrong, those with a request of their own, and then the largest.
void limit_steps(Record& record) {
    auto& steps = record.steps;
    if (steps.size() > most_steps) {
        std::ranges::stable_sort(steps, std::greater{}, [&](const StepRecord& step) {
            return std::tuple(step.id == "batch" || step.id == "extern",
                              step.id == record.peak_step, step.partial, step.out_of_memory(),
                              step.ending > Ending::completed, step.request.own_option.has_value(),
                              estimate_of(step.usage));
        });
        record.steps_omitted += steps.size() - most_steps;
        steps.resize(most_steps);
    }
    std::ranges::stable_sort(steps, {}, &StepRecord::started);
}

}  // namespace

std::optional<Bytes> estimate_of(const Usage& usage) {
    return usage.need ? std::optional(usage.need->estimate) : std::nullopt;
}

Ending ending_of(int wait_status) {
    if (wait_status == 0) return Ending::completed;
    const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    const bool cancelled = signal == SIGINT || signal == SIGTERM || signal == SIGKILL;
    return cancelled ? Ending::cancelled : Ending::failed;
}

bool is_srun(std::string_view step) {
    return step != "batch" && step != "extern" && step != "interactive";
}

std::optional<MemoryOption> JobFacts::option() const {
    if (requested_per_cpu > Bytes{}) return MemoryOption{Per::cpu, *requested_per_cpu};
    if (requested_per_gpu > Bytes{}) return MemoryOption{Per::gpu, *requested_per_gpu};
    if (requested > Bytes{}) return MemoryOption{Per::node, *requested};
    return std::nullopt;
}

std::string JobFacts::id_text() const {
    if (array_id && array_task) return fmt::format("{}_{}", *array_id, *array_task);
    if (het_leader && het_offset) return fmt::format("{}+{}", *het_leader, *het_offset);
    return std::to_string(id);
}

bool Record::partial() const {
    const bool script_ended = std::ranges::any_of(
        steps, [](const StepRecord& step) { return step.id == "batch" && !step.partial; });
    return std::ranges::any_of(steps, [&](const StepRecord& step) {
        return step.partial && !(script_ended && step.id == "extern");
    });
}

bool Record::stale() const { return std::ranges::any_of(steps, &StepRecord::stale); }

const StepRecord* Record::step(std::string_view id) const {
    const auto found = std::ranges::find(steps, id, &StepRecord::id);
    return found != steps.end() ? &*found : nullptr;
}

void raise_need_to_limit_hit(Record& record) {
    StepRecord& step = record.steps.at(0);
    const auto& victims = step.usage.oom_victims;
    if (victims.empty() || victims.front().scope == OomScope::node) return;
    const bool job_was_full = victims.front().scope == OomScope::job;
    const Usage& full = job_was_full ? record.usage : step.usage;
    if (!full.limit || !full.need || !step.usage.need) return;

    // Pages that wait to be written can fill a limit too, and are no part of the need.
    const Bytes held = *full.limit - full.dirty_peak.value_or(Bytes{}) -
                       (job_was_full ? record.stepd.value_or(Bytes{}) : Bytes{});
    if (full.need->estimate >= scaled(held, 0.9)) return;

    // The victim's step is taken to have held what was not seen.
    const Bytes in_step = step.usage.need->estimate + (held - full.need->estimate);
    const auto raise = [](std::optional<Need>& need, Bytes least) {
        if (!need) return;
        keep_larger(need->estimate, least);
        if (need->high) keep_larger(*need->high, least);
    };
    raise(record.usage.need, held);
    raise(step.usage.need, in_step);
    if (step.tasks.size() == 1) raise(step.tasks.front().need, in_step);
}

void merge_into(Record& record, Record other) {
    const auto seen_at = [](const Usage& usage) {
        return usage.latest ? usage.latest->time : WallTime{};
    };
    if (other.memory_stat &&
        (!record.memory_stat || seen_at(other.usage) > seen_at(record.usage))) {
        record.memory_stat = std::move(other.memory_stat);
    }
    if (estimate_of(other.usage) > estimate_of(record.usage)) {
        record.stepd = other.stepd;
        record.source = other.source;
    }
    fill_in(record.source, other.source);
    fill_in(record.cgroup, other.cgroup);
    keep_larger(record.may_write_to_network, other.may_write_to_network);
    merge_facts(record.job, other.job);
    merge_footprint(record, other);
    record.least_request.reset();
    merge_peak_process(record, other);
    merge_usage(record.usage, other.usage);
    merge_gpus(record.gpus, other.gpus);

    record.steps_omitted += other.steps_omitted;
    for (StepRecord& step : other.steps) record.steps.push_back(std::move(step));
    limit_steps(record);
    set_gpu_utilization(record);
}

}  // namespace highwater
