#include "common/slurm/sacct_record.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "common/base/text.hpp"
#include "common/slurm/ranges.hpp"

namespace highwater {
namespace {

struct Load {
    Bytes bound;  // of the steps without fs/mem_node
    std::uint64_t steps = 0;
};

// The most that steps held side by side. Slurm keeps whole seconds, and a step that starts in
// the second in which another ends is taken to follow it.
Load highest_load(const SacctJob& job) {
    struct Change {
        Load starting;
        Load ending;
    };
    std::map<WallTime, Change> changes;
    for (const SacctStep& step : job.steps) {
        const Bytes bound = step.figures.node ? Bytes{} : node_bound(step).value_or(Bytes{});
        const WallTime start = step.started.value_or(WallTime{});
        const bool throughout = !step.ended || step.id == "batch" || step.id == "extern";
        const WallTime end = throughout ? WallTime::max() : std::max(*step.ended, start + 1s);
        for (Load* load : {&changes[start].starting, &changes[end].ending}) {
            load->bound += bound;
            ++load->steps;
        }
    }
    Load now;
    Load highest;
    for (const auto& [time, change] : changes) {
        now.bound = now.bound + change.starting.bound - change.ending.bound;
        now.steps = now.steps + change.starting.steps - change.ending.steps;
        highest = {std::max(highest.bound, now.bound), std::max(highest.steps, now.steps)};
    }
    return highest;
}

std::uint64_t per_node(std::uint64_t count, std::uint64_t nodes) {
    return (count + nodes - 1) / nodes;
}

// Accounting does not keep slurmstepd's charge. This is what it typically comes to.
Bytes typical_stepd_charge(const SacctJob& job, const Load& load) {
    constexpr std::uint64_t batch_and_extern = 2;
    std::uint64_t tasks = 0;
    for (const SacctStep& step : job.steps) {
        tasks = std::max(tasks, per_node(step.tasks, step.nodes));
    }
    const auto steps = std::min(load.steps, batch_and_extern + per_node(load.steps, job.nodes));
    return mib(3) * steps + kib(128) * tasks;
}

Gatherer gatherer_of(const SacctJob& job, const SiteHabits& site) {
    const auto any_step_has = [&](std::optional<Bytes> StepFigures::*figure) {
        return std::ranges::any_of(
            job.steps, [&](const SacctStep& step) { return (step.figures.*figure).has_value(); });
    };
    if (any_step_has(&StepFigures::charged) || any_step_has(&StepFigures::high)) {
        return Gatherer::highwater;
    }
    if (any_step_has(&StepFigures::pss) || any_step_has(&StepFigures::low)) {
        return Gatherer::highwater_pss;
    }
    return site.gathers_with_highwater ? Gatherer::unknown : Gatherer::stock;
}

// The extern step is on every node, but holds next to nothing unless it has adopted processes.
std::uint32_t count_measured_nodes(const SacctJob& job) {
    std::set<std::string_view> lists;
    for (const SacctStep& step : job.steps) {
        if (step.figures.task <= (step.id == "extern" ? mib(16) : Bytes{})) continue;
        if (step.nodes >= job.nodes) return job.nodes;
        lists.insert(step.node_list);
    }
    std::set<std::string> nodes;
    for (const std::string_view list : lists) {
        for (auto& node : expand_ranges(list, job.nodes).value_or(std::vector<std::string>{})) {
            nodes.insert(std::move(node));
        }
    }
    return std::min(job.nodes, static_cast<std::uint32_t>(nodes.size()));
}

// Accounting keeps only a job's total. The form is known if a node has handed it on, if it was on
// the command line, or if a step's share shows that it followed the step's CPUs or GPUs.
std::optional<MemoryOption> option_of(const SacctJob& job) {
    for (const SacctStep& step : job.steps) {
        if (step.figures.forwarded.job_option) return step.figures.forwarded.job_option;
    }
    if (job.option || !job.memory) return job.option;
    for (const SacctStep& step : job.steps) {
        if (step.option || step.memory_per_node() == job.memory_per_node()) continue;
        if (*job.memory / job.cpus * step.cpus == step.memory) {
            return MemoryOption{Per::cpu, *job.memory / job.cpus};
        }
        if (job.gpus > 0 && *job.memory / job.gpus * step.gpus == step.memory) {
            return MemoryOption{Per::gpu, *job.memory / job.gpus};
        }
    }
    return std::nullopt;
}

std::optional<Bytes> limit_of(const std::optional<Bytes>& request, const SiteHabits& site) {
    return request ? std::optional(scaled(*request, site.allowed_ram_space)) : std::nullopt;
}

// A task's mapped files are part of its address space, and of its charge if it was first to read
// them.
Bytes mapped_files_at_most(const StepFigures& figures) {
    if (figures.forwarded.mapped_files || !figures.task) return {};
    return std::min(figures.charged, figures.virtual_size).value_or(Bytes{}) - *figures.task;
}

// Accounting has a step's need on a node exactly only if the step had one task there.
StepRecord step_record_of(const SacctStep& step, const SacctJob& job, const SiteHabits& site) {
    const StepFigures& figures = step.figures;
    const Forwarded& forwarded = figures.forwarded;
    StepRecord record;
    record.id = step.id;
    if (!step.name.empty()) record.name = step.name;
    record.started = step.started.value_or(WallTime{});
    record.updated = step.ended.value_or(wall_now());
    record.partial = step.running();
    record.ending = step.ending;
    record.request = {step.memory_per_node(), std::nullopt, job.made_by_srun};
    if (!job.made_by_srun) {
        record.request.own_option = forwarded.own_option ? forwarded.own_option : step.option;
    }
    record.account = {step.state,
                      step.nodes,
                      step.tasks,
                      figures.task,
                      figures.all_tasks,
                      figures.node,
                      mapped_files_at_most(figures),
                      forwarded.oom_scope,
                      forwarded.least_own_option};

    Usage& usage = record.usage;
    usage.limit = limit_of(step.memory_per_node(), site);
    usage.mapped_files = forwarded.mapped_files;
    if (const auto bound = node_bound(step)) {
        const Bytes need = std::clamp(figures.node.value_or(*bound), *figures.task, *bound);
        usage.need = Need{need, std::min(need, figures.low.value_or(*figures.task)), {}};
    }
    if (step.tasks <= step.nodes) {
        if (usage.need) usage.need->high = figures.high;
        usage.charged_peak = figures.charged;
        usage.pss_peak = figures.pss;
    }
    return record;
}

// It stands only if every measured step has handed one on.
std::optional<LeastRequest> forwarded_least_request(const SacctJob& job) {
    std::optional<LeastRequest> least;
    for (const SacctStep& step : job.steps) {
        const auto& its = step.figures.forwarded.least_request;
        if (!its && step.id != "extern" && (step.figures.task || step.state == "OUT_OF_MEMORY")) {
            return std::nullopt;
        }
        if (!its) continue;
        if (!least) least = its;
        keep_larger(least->per_node, its->per_node);
        keep_larger(least->per_unit, its->per_unit);
    }
    return least;
}

// A step whose last reading did not come in time hands nothing on, and has no high bound. Its
// MaxRSS is then as old as a checkpoint. Slurm loses the figures of a step that ran across a
// resize.
bool missed_last_reading(const SacctStep& step, bool others_forwarded) {
    const StepFigures& figures = step.figures;
    if (step.id == "extern" || figures.forwarded.least_request) return false;
    return others_forwarded || (step.state == "RESIZING" && !figures.task) ||
           (figures.charged && figures.low && !figures.high);
}

// The highest need that any step saw, or the sum of peaks where fs/mem_node is missing.
void set_need(Record& node, JobAccount& account, const SacctJob& job) {
    std::optional<Bytes> need;
    Bytes low;
    Bytes doubt;
    for (const SacctStep& step : job.steps) {
        const StepFigures& figures = step.figures;
        if (const auto seen = std::max(figures.node, figures.task); seen > need) {
            need = seen;
            if (!figures.largest_node.empty()) node.job.node = figures.largest_node;
        }
        if (!figures.task) continue;
        const Bytes its_low = figures.low.value_or(*figures.task);
        keep_larger(low, figures.node.value_or(*figures.task) - (*figures.task - its_low));
        keep_larger(doubt, (figures.high.value_or(Bytes{}) - *figures.task) *
                               per_node(step.tasks, step.nodes));
    }
    if (!need) return;

    const Load load = highest_load(job);
    if (load.bound > *need) {
        need = load.bound;
        account.need_is_upper_bound = true;
        if (job.nodes > 1) node.job.node = job.node_list;
    }
    const bool has_bounds = std::ranges::any_of(
        job.steps, [](const SacctStep& step) { return step.figures.high.has_value(); });
    node.usage.need = Need{*need, low, has_bounds ? std::optional(*need + doubt) : std::nullopt};
    if (!node.least_request) node.stepd = typical_stepd_charge(job, load);
}

// Where shares differ, the mean is no node's. The steps have handed on the fullest node's.
void give_nodes_their_shares(JobRecord& record, const SacctJob& job, const SiteHabits& site) {
    const SacctStep* fullest = nullptr;
    const auto filled = [](const SacctStep* step) {
        if (step == nullptr || !step->figures.forwarded.fullest) return Bytes{};
        return step->figures.forwarded.fullest->need / step->figures.forwarded.fullest->units;
    };
    for (const SacctStep& step : job.steps) {
        if (filled(&step) > filled(fullest)) fullest = &step;
    }
    const auto option = record.facts().option();
    if (fullest == nullptr || !option || job.nodes == 1) return;

    const auto& [need, units] = *fullest->figures.forwarded.fullest;
    const Bytes share = option->size * units;
    record.account->uneven = record.account->uneven || share != job.memory_per_node();
    if (!record.account->uneven) return;
    if (fullest->figures.fullest_node != record.facts().node) {
        Record& largest = record.nodes.front();
        Record other;
        other.job = largest.job;
        other.job.node = fullest->figures.fullest_node;
        other.usage.need = Need{need, need, std::nullopt};
        other.headroom_percent = largest.headroom_percent;
        other.least_request = largest.least_request;
        if (largest.least_request) largest.job.requested = largest.usage.limit = std::nullopt;
        record.nodes.push_back(std::move(other));
    }
    record.nodes.back().job.requested = share;
    record.nodes.back().usage.limit = limit_of(share, site);
}

JobAccount account_of(const SacctJob& job, const SiteHabits& site) {
    JobAccount account{job.cluster,   job.state,   job.node_list, job.comment,
                       job.submitted, job.started, job.ended,     job.elapsed,
                       job.nodes,     job.cpus,    job.gpus,      job.memory};
    account.gatherer = gatherer_of(job, site);
    account.measured_nodes = count_measured_nodes(job);
    account.between_polls = account.gatherer == Gatherer::stock &&
                            (site.poll_interval == 0ms || job.elapsed < site.poll_interval);

    const bool stock = account.gatherer == Gatherer::stock || account.gatherer == Gatherer::unknown;
    for (const SacctStep& step : job.steps) {
        if (step.id == "batch") account.uneven = step.memory != job.memory_per_node();

        // Slurm's count of what was read stops at its last poll, so a full cgroup is a sign too.
        const Bytes held = step.figures.all_tasks.value_or(Bytes{});
        const bool used_files = step.figures.read_and_written >= std::max(mib(16), held / 10);
        const bool full = step.memory && held >= scaled(*step.memory, 0.9);
        if (stock && site.may_count_cache && held > Bytes{} && (used_files || full)) {
            account.may_be_cache = true;
        }
    }
    return account;
}

// "30", or a list such as "task=30,energy=0".
std::optional<Milliseconds> task_poll_interval(std::string_view frequencies) {
    for (std::string_view item : split(frequencies, ',')) {
        if (item.starts_with("task=")) item.remove_prefix(std::string_view("task=").size());
        if (const auto seconds = parse_number<std::uint32_t>(item)) return 1s * *seconds;
    }
    return std::nullopt;
}

}  // namespace

SiteHabits SiteHabits::of(const Site& site) {
    const Config& slurm = site.slurm_conf;
    const std::string type = slurm.value("JobAcctGatherType").value_or("");
    SiteHabits habits{site.settings.headroom_percent,
                      slurm.lines.empty() || type.ends_with("highwater"), !type.ends_with("linux")};
    habits.poll_interval = task_poll_interval(slurm.value("JobAcctGatherFrequency").value_or(""))
                               .value_or(habits.poll_interval);
    if (site.slurm_conf_path) {
        const Config cgroup = read_config(beside(*site.slurm_conf_path, "cgroup.conf"));
        const auto percent = parse_number<double>(cgroup.value("AllowedRAMSpace").value_or(""));
        const std::string enforced = lower_case(cgroup.value("ConstrainRAMSpace").value_or(""));
        if (percent > 0.0 && (enforced == "yes" || enforced == "true" || enforced == "1")) {
            habits.allowed_ram_space = *percent / 100;
        }
    }
    return habits;
}

// Slurm does not record where tasks ran, only that each node had one at least.
std::optional<Bytes> node_bound(const SacctStep& step) {
    const StepFigures& figures = step.figures;
    if (!figures.task) return std::nullopt;
    const Bytes crowded = *figures.task * (rise(step.nodes, step.tasks) + 1);
    return std::clamp(figures.all_tasks.value_or(crowded), *figures.task, crowded);
}

JobRecord record_of(const SacctJob& job, const SiteHabits& site) {
    Record node;
    node.job = job.facts;
    node.job.node = job.node_list;
    node.job.node_count = job.nodes;
    if (!job.account.empty()) node.job.account = job.account;
    if (!job.partition.empty()) node.job.partition = job.partition;
    node.job.requested = job.memory_per_node();
    if (const auto option = option_of(job)) {
        if (option->per == Per::cpu) node.job.requested_per_cpu = option->size;
        if (option->per == Per::gpu) node.job.requested_per_gpu = option->size;
    }
    node.headroom_percent = site.headroom_percent;
    node.least_request = forwarded_least_request(job);
    node.usage.limit = limit_of(node.job.requested, site);
    node.steps.reserve(job.steps.size());
    const bool forwarded = std::ranges::any_of(job.steps, [](const SacctStep& step) {
        return step.figures.forwarded.least_request.has_value();
    });
    for (const SacctStep& step : job.steps) {
        node.steps.push_back(step_record_of(step, job, site));
        if (missed_last_reading(step, forwarded)) node.steps.back().partial = true;
        keep_larger(node.usage.mapped_files, step.figures.forwarded.mapped_files);
    }
    JobAccount account = account_of(job, site);
    set_need(node, account, job);

    // Accounting has no count of kills. This stands for one that it shows in no step.
    if (job.state == "OUT_OF_MEMORY" &&
        std::ranges::none_of(node.steps, &StepRecord::out_of_memory)) {
        node.usage.oom_kills = 1;
        node.least_request.reset();
    }
    JobRecord record = JobRecord::of(std::move(node), job.running());
    record.account = std::move(account);
    give_nodes_their_shares(record, job, site);
    return record;
}

}  // namespace highwater
