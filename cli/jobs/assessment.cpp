#include "cli/jobs/assessment.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "common/advice/advice.hpp"

namespace highwater::cli {
namespace {

struct Load {
    Bytes bound;  // of the steps without fs/mem_node
    std::uint64_t steps = 0;
};

// The most that steps held side by side. Slurm keeps whole seconds, and a step that starts in
// the second in which another ends is taken to follow it.
Load highest_load(const AccountedJob& job) {
    struct Change {
        Load starting;
        Load ending;
    };
    std::map<WallTime, Change> changes;
    for (const AccountedStep& step : job.steps) {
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

Bytes stepd_charge(const AccountedJob& job, const Load& load) {
    constexpr std::uint64_t batch_and_extern = 2;
    std::uint64_t tasks = 0;
    for (const AccountedStep& step : job.steps) {
        tasks = std::max(tasks, per_node(step.tasks, step.nodes));
    }
    return typical_stepd_charge(
        std::min(load.steps, batch_and_extern + per_node(load.steps, job.nodes)), tasks);
}

// A killed job needed more than its limit, whatever the last poll saw.
std::optional<Bytes> limit_that_killed(const AccountedJob& job) {
    std::optional<Bytes> limit;
    for (const AccountedStep& step : job.steps) {
        if (!step.out_of_memory()) continue;
        limit = std::max(limit, step.memory ? step.memory_per_node() : job.memory_per_node());
    }
    return !limit && job.out_of_memory() ? job.memory_per_node() : limit;
}

Gatherer gatherer_of(const AccountedJob& job, bool site_gathers_with_highwater) {
    const auto any_step_has = [&](std::optional<Bytes> StepFigures::*figure) {
        return std::ranges::any_of(job.steps, [&](const AccountedStep& step) {
            return (step.figures.*figure).has_value();
        });
    };
    if (any_step_has(&StepFigures::charged)) return Gatherer::highwater;
    if (any_step_has(&StepFigures::pss) || any_step_has(&StepFigures::low)) {
        return Gatherer::highwater_pss;
    }
    return site_gathers_with_highwater ? Gatherer::unknown : Gatherer::stock;
}

}  // namespace

std::string_view name_of(Gatherer gatherer) {
    constexpr std::array names{"highwater", "highwater-pss", "stock", "unknown"};
    return names.at(static_cast<std::size_t>(gatherer));
}

std::string_view caveat_of(Gatherer gatherer) {
    constexpr std::array caveats{
        "",
        "sampled PSS, which misses spikes and tmpfs",
        "from a stock Slurm plugin, which can miss spikes and count cache or shared pages",
        "from a stock plugin or from sampled PSS, which cannot be told apart; both can miss spikes",
    };
    return caveats.at(static_cast<std::size_t>(gatherer));
}

// Slurm does not record where tasks ran, only that each node had one at least.
std::optional<Bytes> node_bound(const AccountedStep& step) {
    const StepFigures& figures = step.figures;
    if (!figures.task) return std::nullopt;
    const Bytes crowded = *figures.task * (rise(step.nodes, step.tasks) + 1);
    return std::clamp(figures.all_tasks.value_or(crowded), *figures.task, crowded);
}

Assessor Assessor::of(const Site& site) {
    const std::string type = site.slurm_conf.value("JobAcctGatherType").value_or("");
    return {site.settings.headroom_percent,
            site.slurm_conf.lines.empty() || type.ends_with("highwater")};
}

Assessment Assessor::operator()(const AccountedJob& job) const {
    Assessment result;
    result.gatherer = gatherer_of(job, site_gathers_with_highwater);
    result.running = job.running();
    result.out_of_memory =
        job.out_of_memory() || std::ranges::any_of(job.steps, &Allocation::out_of_memory);

    for (const AccountedStep& step : job.steps) {
        const StepFigures& figures = step.figures;
        result.largest_task = std::max(result.largest_task, figures.task.value_or(Bytes{}));
        if (const auto seen = std::max(figures.node, figures.task); seen > result.need) {
            result.need = seen;
            result.fullest_node = figures.fullest_node;
        }
    }
    const Load load = highest_load(job);
    if (result.need && load.bound > *result.need) {
        result.need = load.bound;
        result.upper_bound = true;
        if (job.nodes > 1) result.fullest_node.clear();
    }

    const Bytes stepd = stepd_charge(job, load);
    const auto limit = limit_that_killed(job);
    const auto basis = limit ? std::max(result.need, {*limit - stepd}) : result.need;
    if (!basis) return result;
    result.mem = suggest_mem(*basis, stepd, headroom_percent);
    result.mem_is_minimum = result.out_of_memory || result.running;

    const auto request = job.memory_per_node();
    if (result.upper_bound && request && result.need > request && result.largest_task < request) {
        result.mem_is_request = !result.out_of_memory;
        result.mem = result.mem_is_request ? *request : suggest_mem(*request, {}, headroom_percent);
    }
    return result;
}

}  // namespace highwater::cli
