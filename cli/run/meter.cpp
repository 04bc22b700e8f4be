#include "cli/run/meter.hpp"

#include <algorithm>

#include "common/base/cpu_clock.hpp"
#include "common/kernel/node_traits.hpp"
#include "common/kernel/proc.hpp"
#include "common/kernel/runtime.hpp"

namespace highwater::run {
namespace {

// While memory moves, samples come as often as the budget allows. The savings are for spikes, so
// a command that only computes is sampled for half of the share, and an idle one for far less.
constexpr double sampling_share = 0.006;  // of a core
constexpr Milliseconds sampling_savings = 60ms;
constexpr Milliseconds first_sampling_savings = 6ms;
constexpr Milliseconds shortest_gap = 1ms;
constexpr Milliseconds usual_gap = 10ms;
constexpr Milliseconds longest_gap = 2s;

// A gap is at least so many times as long as the work that ends it.
constexpr int gap_per_steady_sample = 333;
constexpr int gap_per_idle_sample = 5000;
constexpr int gap_per_idle_poll = 1700;

void add_to_mean(Microseconds& mean, Microseconds cost) {
    mean = mean == 0us ? cost : (mean * 3 + cost + 2us) / 4;
}

std::optional<std::string> command_of(pid_t pid) {
    std::string start(longest_command, '\0');
    const auto file = open_file(proc_path(pid, "cmdline"));
    if (!file || read(file->get(), start.data(), start.size()) <= 0) return std::nullopt;
    return parse_command_line(start);
}

}  // namespace

Meter::Meter(Place place)
    : place_(std::move(place)),
      node_(read_node_traits()),
      cgroup_(place_.cgroups),
      estimator_(read_totals(Clock::now()), node_),
      pace_(shortest_gap, usual_gap),
      budget_(sampling_share, sampling_savings) {
    budget_.spend(sampling_savings - first_sampling_savings, Clock::now());
    timeline_.add(estimator_.now());
}

void Meter::add_task(pid_t pid) {
    tree_.add_root(pid);
    oom_guard_.note_new_task();
}

NodeHugePages Meter::read_node_huge_pages() {
    if (counts_huge_faults_) return {};
    return parse_node_huge_pages(vmstat_.read().value_or(""));
}

// Outside a job, the memory is left for the processes to fill in.
Sample Meter::read_totals(Clock::time_point now) {
    Sample sample{now, wall_now(), {}, {}};
    if (cgroup_) sample.memory = cgroup_->read().value_or(MemoryReading{});
    counts_huge_faults_ = sample.memory.huge_faults.has_value() && node_.fault_lag == Bytes{};
    node_huge_pages_ = read_node_huge_pages();
    sample.node_huge_faults.before = sample.node_huge_faults.after = node_huge_pages_.faults;
    return sample;
}

Bytes Meter::sample(Clock::time_point now) {
    const Sample start = estimator_.latest();
    const NodeHugePages node_at_start = node_huge_pages_;
    Sample end = read_totals(now);
    TreeChanges changes = tree_.update(std::exchange(put_off_at_, std::nullopt).value_or(now));

    // The count of huge page faults must cover all that the processes showed. It may not if it was
    // read long before them, nor where the cgroup counts late. That of unmapped huge pages must
    // cover the processes that have ended.
    const bool recount = changes.faults > 0 && Clock::now() - now > one_instant;
    std::optional<std::uint64_t> huge_unmapped;
    if (recount || node_.fault_lag > Bytes{} || changes.unseen_faults > 0) {
        const NodeHugePages node_at_end = read_node_huge_pages();
        end.node_huge_faults.after = node_at_end.faults;
        huge_unmapped = unmapped_between(node_at_start, node_at_end);
    }

    bool explained = true;
    MemoryReading& memory = end.memory;
    if (cgroup_) {
        explained = cgroup_->is_explained_by(tree_, changes, now);
        keep_larger(charged_shared_, memory.held.shared);
        keep_larger(facts_.dirty_peak, {memory.dirty});
        keep_larger(facts_.mapped_files, {memory.mapped - memory.held.shared});
    } else {
        memory.held = shared_pages_.add_up(tree_, changes, sampled_peak_, now);
        memory.charged = memory.held.need();
        memory.mapped = memory.held.shared;
        memory.faults = start.memory.faults + changes.faults;
        changes.unbacked = {};  // a tmpfs file counts only as far as it is mapped
    }

    Sample recounted = end;
    if (recount && cgroup_ && counts_huge_faults_) {
        keep_larger(recounted.memory.huge_faults, cgroup_->read_huge_faults());
    }
    note_processes(changes, evidence_.add(start, recounted, tree_, changes, huge_unmapped));
    kills_.add(changes);
    estimator_.add(end, std::nullopt, {.exits_heard = explained});
    timeline_.add(estimator_.now());
    keep_larger(sampled_peak_, memory.held.need());

    // A process that starts or ends counts as much movement, since what follows is often brief.
    const bool turnover = changes.started_any || !changes.ended.empty();
    return std::max(pages(changes.faults), distance(start.memory.held.need(), memory.held.need())) +
           (turnover ? sampled_peak_ / 10 + mib(20) : Bytes{});
}

void Meter::note_processes(const TreeChanges& changes, std::optional<ProcessSighting> largest) {
    facts_.read = facts_.read.value_or(Bytes{}) + changes.read;
    Bytes huge;
    for (const Process& process : tree_.processes()) {
        const ProcessReading& now = process.now;
        if (process.ours || !now.has_memory) continue;
        huge += now.huge_pages;
        keep_larger(mapped_shared_, now.shared);
        if (!facts_.heap_follows_limit && !process.before.has_memory && is_runtime(now.name)) {
            facts_.heap_follows_limit =
                heap_follows_limit(now.name, text_of(proc_path(process.pid, "cmdline")),
                                   text_of(proc_path(process.pid, "environ")));
        }
        keep_larger(facts_.mapped_files, {now.files});
        keep_larger(facts_.locked_files, {std::min(now.files, now.locked)});
        if (process.descendant) keep_larger(facts_.address_space, {now.address_space});
    }
    keep_larger(facts_.huge_pages_peak, {huge});

    // Reading the arguments takes the process's mmap lock, so that is done once, and near a peak.
    const auto& highest = highest_sighting_;
    if (!largest || (highest && largest->level <= highest->level)) return;
    PeakProcess& process = largest->process;
    const bool same = highest && highest->process.pid == process.pid &&
                      highest->process.name == process.name && highest->process.command;
    process.command = same ? highest->process.command : command_of(process.pid);
    peak_process_.add_scanned(*largest);
    highest_sighting_ = std::move(largest);
}

Clock::time_point Meter::run_due_work() {
    const Clock::time_point now = Clock::now();
    const Clock::duration gap = now - estimator_.latest().time;
    const bool busy = tree_.any_ran(now) || put_off_at_ ||
                      (cgroup_ ? cgroup_->has_changed() : shared_pages_.is_due(now));

    // An idle command is sampled too, so that few of other programs' huge page faults are in the
    // gap in which it wakes.
    const bool sampling =
        busy || gap >= std::clamp<Clock::duration>(sample_cost_ * gap_per_idle_sample,
                                                   usual_gap * 20, longest_gap);
    if (sampling && oom_guard_.must_wait(now)) {
        if (!put_off_at_) put_off_at_ = now;
        return now + usual_gap * 10;
    }

    Milliseconds wanted = usual_gap;
    if (sampling)
        wanted = pace_.after(std::min<Clock::duration>(gap, usual_gap), sample(now), sampled_peak_);

    const Microseconds cpu_time = thread_cpu_time() - shared_pages_.time_spent();
    const Microseconds cost = cpu_time - std::exchange(cpu_time_, cpu_time);
    budget_.spend(cost, now);
    add_to_mean(sampling ? sample_cost_ : poll_cost_, cost);

    Clock::duration wait = wanted;
    if (wanted == usual_gap) {
        const Clock::duration steady = std::min(cost, sample_cost_) * gap_per_steady_sample;
        keep_larger(wait, busy ? steady : Clock::duration(poll_cost_ * gap_per_idle_poll));
    }

    // One dear sample must not leave us blind until it has been paid for.
    const auto fair =
        std::chrono::ceil<Microseconds>(std::min(cost, sample_cost_) / sampling_share);
    const auto due = std::max(now + wait, std::min(budget_.affords_at(), now + fair));

    // However dear samples are, a short command gets some. A long one pays for a dozen more.
    return std::min(due, now + std::max<Clock::duration>(usual_gap, (now - began_) / 3));
}

void Meter::finish_task(const Outcome& outcome) {
    const Clock::time_point now = Clock::now();
    tree_.any_ran(now);
    if (cgroup_) cgroup_->flush_stat();
    sample(now);
    kills_.note_outcome(outcome);
    keep_larger(largest_reaped_, outcome.largest);
    keep_larger(ending_, {ending_of(outcome.status)});
    facts_.cpu = facts_.cpu.value_or(CpuTime{}) + outcome.cpu;
}

Record Meter::record() const {
    // What a daemon that is still running has reaped is missing from wait()'s figure.
    const bool incomplete = std::ranges::any_of(tree_.processes(), [](const Process& process) {
        return process.descendant && !process.ours && process.now.reaped_faults > 0;
    });
    const auto summary = evidence_.summary(incomplete ? Bytes::max() : largest_reaped_);
    Peak peak = estimator_.peak(summary.evidence);
    if (!same_level(peak.need.estimate, sampled_peak_) &&
        peak.moment.time != summary.evidence.unbacked_at) {
        peak.moment.time = summary.time;
    }
    keep_larger(peak.need.high, {shared_pages_.most()});
    Timeline timeline = timeline_;
    timeline.add(peak.moment);

    Usage usage = facts_;
    usage.need = peak.need;
    usage.measured_by = estimator_.measured_by();
    usage.peak = peak.moment;
    usage.latest = estimator_.now();
    usage.timeline = timeline.points();
    if (cgroup_)
        usage.uncharged_shared =
            mapped_shared_ - std::max(charged_shared_, peak.moment.held.shared);

    // What the largest process had resident beyond the need was files.
    keep_larger(usage.mapped_files, {largest_reaped_ - peak.need.estimate});
    if (usage.locked_files) usage.locked_files = *usage.locked_files - peak.moment.held.locked;

    // A peak that no sample came near was made by a process that we never saw.
    if (highest_sighting_ && highest_sighting_->level >= peak.need.estimate / 2) {
        usage.peak_process = peak_process_.find(std::nullopt);
    }
    kills_.describe(usage);

    StepRecord step;
    step.id = place_.step;
    step.started = started_;
    step.updated = wall_now();
    step.partial = false;
    step.usage = usage;
    step.request.share = place_.step_share;
    step.ending = ending_;

    Record record;
    record.job = place_.job;
    record.source = Source::pss;
    record.usage = std::move(usage);
    record.steps.push_back(std::move(step));
    if (cgroup_) cgroup_->describe(record);
    record.may_write_to_network = record.usage.dirty_peak >= mib(1) &&
                                  has_writable_network_mount(text_of("/proc/self/mountinfo"));
    if (cgroup_) raise_need_to_limit_hit(record);
    return record;
}

}  // namespace highwater::run
