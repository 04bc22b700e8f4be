// A run's facts from its nodes' records. Steps are combined over the nodes as Slurm's accounting
// combines them, so that both sources lead to the same advice.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "common/facts/run.hpp"

namespace highwater {
namespace {

// A record from before `allowed_ram_percent` has only its limit to go by. Slurm also caps that by
// the node's memory, which says nothing of a smaller request, so a very low limit is not believed.
std::optional<unsigned> allowed_ram_percent_in(const Record& node) {
    if (node.policy.allowed_ram_percent) return node.policy.allowed_ram_percent;
    const auto limit = usable_limit(node.usage);
    const auto& request = node.job.requested;
    if (!limit || request <= limit || *limit * 2 < request) return std::nullopt;
    return static_cast<unsigned>(std::lround(100 * ratio(*limit, *request)));
}

// The stored footprint covers steps that the record no longer lists. It can be behind the need
// while the job runs, and lacks the figure for each CPU if only an extern step made it.
std::optional<JobFootprint> footprint_in(const Record& node) {
    auto footprint = measure_footprint(node);
    if (!footprint || !node.footprint) return footprint;
    if (!node.partial()) {
        footprint->node = node.footprint->node;
        const auto option = node.job.option();
        if (footprint->unit) {
            footprint->unit = per_unit(footprint->node, option->units_in(*node.job.requested));
        }
    }
    footprint->cover(*node.footprint);
    return footprint;
}

// A node without a figure is left out, with its CPUs. The caller sets the elapsed time.
void add_cpu_use(std::optional<CpuUse>& all, const Usage& usage,
                 std::optional<std::uint32_t> cpus) {
    if (!usage.cpu) return;
    if (!all) all = CpuUse{.cpus = 0, .nodes = 0};
    all->time += usage.cpu->total();
    all->cpus = sum_if_known(all->cpus, cpus);
    ++all->nodes;
}

void add_step(RunStep& all, const Record& node, const StepRecord& step) {
    const bool first = all.id.empty();
    all.id = step.id;
    keep_larger(all.name, step.name);
    all.nodes = first ? 1 : all.nodes + 1;
    all.tasks = (first ? 0 : all.tasks) + static_cast<std::uint32_t>(step.tasks.size());
    all.started = first ? step.started : std::min(all.started, step.started);
    keep_larger(all.ended, std::max(step.updated, step.started + 1ms));

    keep_larger(all.share, share_of(node, step));
    if (!all.own_option) all.own_option = own_option_of(node, step);
    cover(all.own_footprint, own_footprint(node, step));

    if (step.usage.need && (!all.need || step.usage.need->estimate > all.need->estimate)) {
        all.need = step.usage.need;
    }
    for (const TaskRecord& task : step.tasks) {
        if (!task.need) continue;
        keep_larger(all.largest_task, {task.need->estimate});
        all.all_tasks = sum_of_known(all.all_tasks, {task.need->estimate});
    }
    keep_larger(all.address_space, step.usage.address_space);
    all.trend = first ? trend_of(step) : std::min(all.trend, trend_of(step));

    // A record has only the job's count of CPUs.
    add_cpu_use(all.cpu, step.usage, step.request.whole_job ? node.job.cpus : std::nullopt);
    if (all.cpu) all.cpu->elapsed = all.ended - all.started;
    keep_larger(all.gpu_peak, step.gpu_peak);

    keep_larger(all.ending, step.ending);
    all.kills |= kills_in(node, step.usage);
    if (step.partial) all.whole = false;
}

std::vector<RunStep> steps_over_nodes(std::span<const Record> nodes) {
    std::map<std::string, RunStep> by_id;
    for (const Record& node : nodes) {
        for (const StepRecord& step : node.steps) add_step(by_id[step.id], node, step);
    }
    std::vector<RunStep> steps;
    steps.reserve(by_id.size());
    for (auto& [id, step] : by_id) steps.push_back(std::move(step));
    std::ranges::stable_sort(steps, {}, &RunStep::started);
    return steps;
}

void add_node(Run& run, const Record& node) {
    const auto& share = node.job.requested;
    if (share != run.job.requested) run.uneven_shares = true;
    keep_larger(run.job.requested, share);
    keep_larger(run.allocation.nodes, node.job.node_count.value_or(1));
    run.allocation.memory = sum_of_known(run.allocation.memory, share);
    if (const auto option = node.job.option(); option && share && option->per != Per::node) {
        (option->per == Per::cpu ? run.allocation.cpus : run.allocation.gpus) +=
            static_cast<std::uint32_t>(option->units_in(*share));
    }
    if (const auto percent = allowed_ram_percent_in(node)) {
        run.allowed_ram_percent = std::min(*percent, run.allowed_ram_percent.value_or(*percent));
    }

    cover(run.footprint, footprint_in(node));
    keep_larger(run.address_space, node.usage.address_space);
    keep_larger(run.cache_shortfall, cache_shortfall(node.usage));
    keep_larger(run.heap_follows_limit, node.usage.heap_follows_limit);
    keep_larger(run.job.time_limit, node.job.time_limit);
    add_cpu_use(run.cpu, node.usage, node.job.cpus);

    // This is for a kill that the record lists in none of its steps.
    if (std::ranges::none_of(node.steps, &StepRecord::out_of_memory)) {
        Kills kills = kills_in(node, node.usage);
        keep_larger(kills.at_job_limit, std::exchange(kills.at_step_limit, false));
        run.kills |= kills;
    }
    if (node.usage.need) {
        const Measurer its = measurer_of(node);
        run.measurer = run.measurer == Measurer::nobody ? its : std::min(run.measurer, its);
    }
    if (node.partial()) run.whole = false;
    if (node.steps_omitted > 0) run.has_unlisted_steps = true;
}

}  // namespace

Run run_of(std::span<const Record> nodes) {
    Run run;
    run.job = nodes.front().job;
    std::set<std::string_view> measured;
    for (const Record& node : nodes) {
        add_node(run, node);
        if (node.usage.need) measured.insert(node.job.node);
    }
    run.measured_nodes = static_cast<std::uint32_t>(measured.size());
    run.job.node = run.allocation.node_list = largest_node(nodes).job.node;
    run.need = largest_node(nodes).usage.need;
    if (const Record& fullest = fullest_node(nodes); fullest.usage.need) {
        run.fullest = {fullest.job.node, fullest.usage.need->estimate, fullest.job.requested};
    }
    run.has_unseen_runs = run.job.restart_count > 0U;

    run.steps = steps_over_nodes(nodes);
    Allocation& allocation = run.allocation;
    for (const RunStep& step : run.steps) keep_larger(allocation.ended, {step.ended});
    if (allocation.ended) {
        allocation.started = run.steps.front().started;
        allocation.elapsed = *allocation.ended - *allocation.started;
    }
    if (run.cpu) run.cpu->elapsed = allocation.elapsed;
    run.gpus = gpus_of(nodes);
    run.sum_up_steps();
    return run;
}

Run run_of(const Record& node) { return run_of(std::span(&node, 1)); }

const Record& largest_node(std::span<const Record> nodes) {
    return *std::ranges::max_element(nodes, {},
                                     [](const Record& node) { return estimate_of(node.usage); });
}

const Record& fullest_node(std::span<const Record> nodes) {
    return *std::ranges::max_element(nodes, {}, [](const Record& node) {
        return std::pair(share_used(node), estimate_of(node.usage));
    });
}

std::optional<double> share_used(const Record& node) {
    if (!node.usage.need || node.job.requested <= Bytes{}) return std::nullopt;
    return ratio(node.usage.need->estimate, *node.job.requested);
}

Measurer measurer_of(const Record& node) {
    if (!node.usage.need) return Measurer::nobody;
    if (node.by_sampled_pss()) return Measurer::pss;
    return node.usage.measured_by == MeasuredBy::probe ? Measurer::probe : Measurer::samples;
}

}  // namespace highwater
