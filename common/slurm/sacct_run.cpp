#include "common/slurm/sacct_run.hpp"

#include <algorithm>
#include <set>

#include "common/slurm/ranges.hpp"
#include "common/slurm/sacct_gpus.hpp"

namespace highwater {
namespace {

std::uint64_t per_node(std::uint64_t count, std::uint64_t nodes) {
    return (count + nodes - 1) / nodes;
}

// Slurm keeps whole seconds, so a step may seem to have taken no time. One that starts in the
// second in which another ends is taken to follow it.
WallTime end_of(const SacctStep& step) {
    return std::max(step.ended.value_or(WallTime::max()), step.started.value_or(WallTime{}) + 1s);
}

struct Load {
    Bytes bound;  // of the steps without fs/mem_node
    std::uint64_t steps = 0;
};

// The most that steps held side by side.
Load highest_load(const SacctJob& job) {
    struct Change {
        WallTime time;
        bool starting;
        Bytes bound;
    };
    std::vector<Change> changes;
    changes.reserve(2 * job.steps.size());
    for (const SacctStep& step : job.steps) {
        const Bytes bound = step.figures.node ? Bytes{} : node_bound(step).value_or(Bytes{});
        changes.push_back({step.started.value_or(WallTime{}), true, bound});
        if (is_srun(step.id)) changes.push_back({end_of(step), false, bound});
    }
    std::ranges::sort(changes, {},
                      [](const Change& change) { return std::pair(change.time, change.starting); });
    Load now;
    Load highest;
    for (const Change& change : changes) {
        now = change.starting ? Load{now.bound + change.bound, now.steps + 1}
                              : Load{now.bound - change.bound, now.steps - 1};
        highest = {std::max(highest.bound, now.bound), std::max(highest.steps, now.steps)};
    }
    return highest;
}

// For rows that do not have slurmstepd's charge. This is what it typically comes to.
Bytes typical_stepd_charge(const SacctJob& job, const Load& load) {
    constexpr std::uint64_t batch_and_extern = 2;
    std::uint64_t tasks = 0;
    for (const SacctStep& step : job.steps) keep_larger(tasks, per_node(step.tasks, step.nodes));
    const auto steps = std::min(load.steps, batch_and_extern + per_node(load.steps, job.nodes));
    return mib(3) * steps + kib(128) * tasks;
}

// Rows from before release 1.2 do not name their measurer, but have figures that no stock plugin
// gives.
Measurer measurer_of(const StepFigures& figures) {
    if (!figures.task) return Measurer::nobody;
    if (figures.cells.measurer > Measurer::nobody) return *figures.cells.measurer;
    if (figures.charged || figures.high) return Measurer::samples;
    return figures.pss || figures.low || figures.cells.reporting_nodes ? Measurer::pss
                                                                       : Measurer::stock_plugin;
}

bool did_work(const SacctStep& step) {
    return step.figures.task > (step.id == "extern" ? idle_extern_step : Bytes{});
}

std::uint32_t count_measured_nodes(const SacctJob& job) {
    std::set<std::string_view> lists;
    for (const SacctStep& step : job.steps) {
        if (!did_work(step)) continue;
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
        if (step.figures.cells.job_option) return step.figures.cells.job_option;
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

std::optional<MemoryOption> own_option_of(const SacctStep& step, const SacctJob& job,
                                          const JobFacts& facts) {
    const StepCells& cells = step.figures.cells;
    if (job.made_by_srun || (cells.measurer && cells.job_option && !cells.own_option)) {
        return std::nullopt;
    }
    if (step.option) return step.option;
    if (const auto size = cells.own_option) {
        if (*size * step.nodes == step.memory) return MemoryOption{Per::node, *size};
        return MemoryOption{*size * step.cpus == step.memory ? Per::cpu : Per::gpu, *size};
    }
    const auto share = step.memory_per_node();
    return share ? option_behind_share(facts, step.id, *share, step.nodes) : std::nullopt;
}

// Where no node has said whose limit it was, it is the one that exact figures came close to.
Kills kills_in(const SacctStep& step, const SacctJob& job, bool exact) {
    if (step.figures.cells.kills.any() || step.state != "OUT_OF_MEMORY") {
        return step.figures.cells.kills;
    }
    const auto near = [&](const std::optional<Bytes>& held, const SacctRow& limit) {
        return !exact || held >= scaled(limit.memory_per_node().value_or(Bytes{}), 0.75);
    };
    const bool step_full = near(std::max(node_bound(step), step.figures.charged), step);
    if (step_full && step.memory && step.memory_per_node() < job.memory_per_node()) {
        return {.at_step_limit = true};
    }
    const bool job_full = step_full || near(step.figures.node, job);
    return {.at_step_limit = step_full, .at_job_limit = job_full, .node_ran_out = !job_full};
}

// A step whose last reading did not come in time hands nothing on, and has no high bound. Its
// MaxRSS is then as old as a checkpoint. Slurm loses the figures of a step that ran across a
// resize.
bool is_whole(const SacctStep& step, bool others_reported) {
    const StepFigures& figures = step.figures;
    if (step.running()) return false;
    if (figures.cells.reporting_nodes) return figures.cells.reporting_nodes >= step.nodes;
    return !others_reported && (step.state != "RESIZING" || figures.task) &&
           !(figures.charged && figures.low && !figures.high);
}

// A task's mapped files are part of its address space, and of its charge if it was first to read
// them.
Bytes mapped_files_at_most(const StepFigures& figures) {
    if (figures.cells.mapped_files || !figures.task) {
        return figures.cells.mapped_files.value_or(Bytes{});
    }
    return std::min(figures.charged, figures.virtual_size).value_or(Bytes{}) - *figures.task;
}

// How far the high bounds of a step's tasks on one node are above their estimates.
Bytes doubt_in(const SacctStep& step) {
    const StepFigures& figures = step.figures;
    return (figures.high.value_or(Bytes{}) - figures.task.value_or(Bytes::max())) *
           per_node(step.tasks, step.nodes);
}

// For a step or a job whose rows have no footprint. `held` is worked out from the tasks' peaks.
Footprint assumed_footprint(Bytes held, const SacctStep& step) {
    return {held, held + doubt_in(step) + mapped_files_at_most(step.figures)};
}

// slurmdbd hears of a step's CPU time when it ends. A site that gathers nothing stores 0.
std::optional<CpuUse> cpu_use_of(const SacctRow& row, bool gathered) {
    if (!row.ended || !row.cpu_time || (row.cpu_time == 0us && !gathered)) return std::nullopt;
    return CpuUse{*row.cpu_time, row.elapsed, row.cpus, row.nodes};
}

std::optional<CpuUse> cpu_use_of(const SacctJob& job) {
    return cpu_use_of(job, std::ranges::any_of(job.steps, [](const SacctStep& step) {
                          return step.figures.task.has_value();
                      }));
}

// Accounting has a step's need on a node exactly only if the step had one task there.
RunStep step_of(const SacctStep& row, const SacctJob& job, const JobFacts& facts,
                bool others_reported) {
    const StepFigures& figures = row.figures;
    RunStep step;
    step.id = row.id;
    if (!row.name.empty()) step.name = row.name;
    step.nodes = row.nodes;
    step.tasks = row.tasks;
    step.started = row.started.value_or(WallTime{});
    step.ended = end_of(row);
    step.share = row.memory_per_node();
    step.own_option = own_option_of(row, job, facts);

    step.need_is_upper_bound = row.tasks > row.nodes;
    if (const auto bound = node_bound(row)) {
        const Bytes need = std::clamp(figures.node.value_or(*bound), *figures.task, *bound);
        step.need = Need{need, std::min(need, figures.low.value_or(*figures.task)),
                         step.need_is_upper_bound ? std::nullopt : figures.high};
    }
    if (step.own_option && step.need) {
        const auto units = step.own_option->units_in(step.share.value_or(Bytes{}));
        step.own_footprint = figures.cells.unit.value_or(
            per_unit(assumed_footprint(step.need->estimate, row), units));
    }
    step.largest_task = figures.task;
    step.all_tasks = figures.all_tasks;
    step.job_on_node = figures.node;
    step.address_space =
        figures.cells.measurer ? figures.cells.address_space : figures.virtual_size;
    step.trend = figures.cells.trend;
    step.cpu = cpu_use_of(row, figures.task.has_value());
    step.gpu_peak = figures.gpu_memory;

    step.ending = row.ending;
    step.whole = is_whole(row, others_reported);
    step.kills = kills_in(row, job, figures.node && step.whole);
    return step;
}

// The highest need that any step saw, or the sum of peaks where fs/mem_node is missing.
void set_need(Run& run, const SacctJob& job, const Load& load) {
    std::optional<Bytes> need;
    Bytes low;
    std::optional<Bytes> doubt;
    for (const SacctStep& step : job.steps) {
        const StepFigures& figures = step.figures;
        if (const auto seen = std::max(figures.node, figures.task); seen > need) {
            need = seen;
            if (!figures.largest_node.empty()) run.job.node = figures.largest_node;
        }
        if (!figures.task) continue;
        const Bytes its_low = figures.low.value_or(*figures.task);
        keep_larger(low, figures.node.value_or(*figures.task) - (*figures.task - its_low));
        if (figures.high) keep_larger(doubt, {doubt_in(step)});
    }
    if (!need) return;
    if (load.bound > *need) {
        need = load.bound;
        run.need_is_upper_bound = true;
        if (job.nodes > 1) run.job.node = job.node_list;
    }
    run.need = Need{*need, low, sum_if_known(need, doubt)};
    run.fullest = {run.job.node == job.node_list && job.nodes > 1 ? "" : run.job.node, *need,
                   run.job.requested};
}

// Under --mem-per-cpu the nodes can have different shares, so the mean is not what any of them had.
// The steps have handed on the need and the share of the fullest.
void find_fullest_node(Run& run, const SacctJob& job) {
    const auto option = run.job.option();
    const StepFigures* fullest = nullptr;
    const auto filled = [](const StepFigures& figures) {
        return figures.cells.fullest->need / figures.cells.fullest->units;
    };
    for (const SacctStep& step : job.steps) {
        if (step.id == "batch" && step.memory != job.memory_per_node()) run.uneven_shares = true;
        if (!step.figures.cells.fullest) continue;
        if (fullest == nullptr || filled(step.figures) > filled(*fullest)) fullest = &step.figures;
    }
    if (fullest == nullptr || !option || job.nodes == 1) return;
    const Bytes share = option->size * fullest->cells.fullest->units;
    if (share != job.memory_per_node()) run.uneven_shares = true;
    if (run.uneven_shares)
        run.fullest = {fullest->fullest_node, fullest->cells.fullest->need, share};
}

// For a step that has handed on no footprint for each CPU or GPU of the job.
Footprint assumed_unit_footprint(const Run& run, const RunStep& step, const SacctStep& row,
                                 const Footprint& node) {
    const MemoryOption option = *run.job.option();
    if (run.allocation.nodes == 1) {
        Footprint unit = per_unit(node, option.units_in(*run.job.requested));
        if (!step.own_option && step.need && step.share) {
            const Bytes need = step.need->estimate;
            unit.cover(
                per_unit({need, need + (node.most - node.held)}, option.units_in(*step.share)));
        }
        return unit;
    }
    if (const auto& fullest = row.figures.cells.fullest) return per_unit(node, fullest->units);

    // Accounting does not say how the job's CPUs were spread. Any node is covered if each task's
    // own CPUs pay for the largest task, and for all that the job held besides that step.
    const Bytes besides = node.held - step.job_on_node.value_or(run.need->estimate);
    const RunStep* script = is_srun(step.id) ? run.step("batch") : nullptr;
    const Bytes task = step.largest_task.value_or(Bytes{}) + besides +
                       (script != nullptr ? script->largest_task.value_or(Bytes{}) : Bytes{});
    const Bytes share = step.own_option ? *run.job.requested : step.share.value_or(Bytes{});
    const Footprint each = per_unit({task, task + (node.most - node.held)}, 1);
    return per_unit({each.held * step.tasks, each.most * step.tasks},
                    option.units_in(share * step.nodes));
}

void set_footprint(Run& run, const SacctJob& job, const Load& load) {
    if (!run.need) return;
    const bool by_unit =
        run.job.requested && run.job.option().value_or(MemoryOption{}).per != Per::node;
    const Bytes assumed = run.need->estimate + typical_stepd_charge(job, load);
    JobFootprint& footprint = run.footprint.emplace();
    for (std::size_t index = 0; index < job.steps.size(); ++index) {
        const SacctStep& row = job.steps[index];
        const StepCells& cells = row.figures.cells;
        if (!cells.node && !did_work(row) && job.steps.size() > 1) continue;
        if (!cells.node && run.need_is_upper_bound) run.footprint_is_upper_bound = true;
        const Footprint node = cells.node.value_or(assumed_footprint(assumed, row));
        footprint.node.cover(node);
        if (!by_unit || (job.nodes > 1 && !did_work(row))) continue;

        const RunStep& step = run.steps[index];
        const bool handed_on = cells.unit && !step.own_option;
        cover(footprint.unit,
              handed_on ? cells.unit : assumed_unit_footprint(run, step, row, node));
    }
    if (!run.need_is_upper_bound) footprint.node.cover({run.need->estimate, run.need->estimate});
}

void look_for_cache(Run& run, const SacctJob& job) {
    for (const SacctStep& step : job.steps) {
        // Slurm's count of what was read stops at its last poll, so a full cgroup is a sign too.
        const Bytes held = step.figures.all_tasks.value_or(Bytes{});
        const bool used_files = step.figures.read_and_written >= std::max(mib(16), held / 10);
        const bool full = step.memory && held >= scaled(*step.memory, 0.9) && held <= step.memory;
        if (held > Bytes{} && (used_files || full)) run.may_be_cache = true;
    }
}

// The job's identity, its allocation and its state.
void set_allocation(Run& run, const SacctJob& job) {
    const JobFacts& facts = job.facts;
    run.job.id = facts.id;
    run.job.uid = facts.uid;
    run.job.name = facts.name;
    run.job.array_id = facts.array_id;
    run.job.array_task = facts.array_task;
    run.job.het_leader = facts.het_leader;
    run.job.het_offset = facts.het_offset;
    run.job.node_count = job.nodes;
    if (facts.time_limit || job.unlimited_time) run.job.time_limit = facts.time_limit;
    if (!job.account.empty()) run.job.account = job.account;
    if (!job.partition.empty()) run.job.partition = job.partition;
    run.allocation = {job.node_list, job.nodes, job.cpus,    job.gpus,
                      job.memory,    job.state, job.comment, job.submitted,
                      job.started,   job.ended, job.elapsed, job.unlimited_time};
}

}  // namespace

// Slurm does not record where tasks ran, only that each node had one at least.
std::optional<Bytes> node_bound(const SacctStep& step) {
    const StepFigures& figures = step.figures;
    if (!figures.task) return std::nullopt;
    const Bytes crowded = *figures.task * (rise(step.nodes, step.tasks) + 1);
    return std::clamp(figures.all_tasks.value_or(crowded), *figures.task, crowded);
}

Run run_of(const SacctJob& rows) {
    Run run;
    set_allocation(run, rows);
    run.job.node = rows.node_list;
    run.job.requested = rows.memory_per_node();
    if (const auto option = option_of(rows)) {
        if (option->per == Per::node) run.job.requested = option->size;
        if (option->per == Per::cpu) run.job.requested_per_cpu = option->size;
        if (option->per == Per::gpu) run.job.requested_per_gpu = option->size;
    }

    const bool any_reported = std::ranges::any_of(
        rows.steps, [](const SacctStep& step) { return step.figures.cells.reporting_nodes > 0U; });
    run.steps.reserve(rows.steps.size());
    for (const SacctStep& row : rows.steps) {
        const RunStep& step = run.steps.emplace_back(step_of(row, rows, run.job, any_reported));
        const StepCells& cells = row.figures.cells;
        keep_larger(run.address_space, step.address_space);
        keep_larger(run.cache_shortfall, cells.cache_shortfall);
        keep_larger(run.heap_follows_limit, cells.heap_follows_limit);
        if (cells.allowed_ram_percent) run.allowed_ram_percent = cells.allowed_ram_percent;

        // A site can change plugins while a job runs, and then its least trustworthy step counts.
        const Measurer its = measurer_of(row.figures);
        if (its != Measurer::nobody && (did_work(row) || run.measurer == Measurer::nobody)) {
            run.measurer = run.measurer == Measurer::nobody ? its : std::min(run.measurer, its);
        }
    }
    run.sum_up_steps();
    run.measured_nodes = count_measured_nodes(rows);
    run.cpu = cpu_use_of(rows);
    run.gpus = gpus_of(rows);
    if (rows.nodes == 1) run.job.cpus = rows.cpus;

    const Load load = highest_load(rows);
    set_need(run, rows, load);
    find_fullest_node(run, rows);
    set_footprint(run, rows, load);
    if (run.measurer == Measurer::stock_plugin) look_for_cache(run, rows);
    return run;
}

Run run_of(std::span<const Record> nodes, const SacctJob& rows) {
    Run run = run_of(nodes);
    set_allocation(run, rows);
    run.has_unseen_runs = false;
    if (const auto cpu = cpu_use_of(rows)) run.cpu = cpu;
    run.gpus = gpus_of(nodes, rows);
    if (nodes.size() < rows.nodes && !run.kills.any()) run.kills = run_of(rows).kills;
    run.sum_up_steps();
    return run;
}

}  // namespace highwater
