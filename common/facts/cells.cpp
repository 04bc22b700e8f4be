#include "common/facts/cells.hpp"

#include <algorithm>

#include "common/record/gpus.hpp"

namespace highwater {
namespace {

using Cell = std::optional<std::uint64_t>;

// A maximum cannot bring a second figure from the same node along, and no other cell can tell how
// many CPUs the fullest node had. So that count rides in the low bits of its size.
constexpr std::uint64_t count_range = 4096;

constexpr std::uint64_t gpus_unknown = 0;
constexpr std::uint64_t gpu_memory_known = 1;
constexpr std::uint64_t gpus_known = 2;  // their utilisation too

// Two counts of nodes share the total of vmem. The one for GPUs that take the node's own memory
// is in units of this, since the advice depends on it and not every cluster has gres/gpumem.
constexpr std::uint64_t host_memory_unit = 1U << 20U;

Cell cell_of(const std::optional<Bytes>& size) { return size ? Cell(size->count) : std::nullopt; }

template <class Enum>
Cell code_of(Enum value) {
    return static_cast<std::uint64_t>(value);
}

std::optional<Bytes> size_in(const Cell& cell) {
    return cell ? std::optional(Bytes{*cell}) : std::nullopt;
}

template <class Enum>
std::optional<Enum> code_in(const Cell& cell, Enum last) {
    return cell && cell <= code_of(last) ? std::optional(static_cast<Enum>(*cell)) : std::nullopt;
}

void add_request_cells(OutTres& tres, const Record& record, const StepRecord& step) {
    // The extern step has no environment, and so cannot know the form of the request.
    const auto option = record.job.option();
    if (!option || step.id == "extern") return;
    tres.mem_node.min = option->size.count;
    tres.mem_pss.min = code_of(option->per);

    const auto own = own_option_of(record, step);
    if (own) tres.mem_high.min = own->size.count;

    // There is no second maximum to spare. What stayed unused of a unit says the same as a minimum.
    if (const auto unit = own ? own_footprint(record, step) : record.footprint->unit) {
        tres.mem_high.max = unit->held.count;
        tres.mem_low.min = (own.value_or(*option).size - unit->most).count;
    }
    const std::uint64_t units = option->units_in(record.job.requested.value_or(Bytes{}));
    if (option->per != Per::node && units < count_range) {
        const Bytes each = record.usage.need->estimate / units;
        tres.mem_low.max = rounded_up(each, Bytes{count_range}).count + units;
    }
}

// A sum over the nodes would pass for whole if one of them had no figure, so a minimum says whether
// each had one.
void add_gpu_cells(OutTres& tres, const std::vector<GpuUse>& gpus) {
    if (gpus.empty()) return;
    const bool known = std::ranges::all_of(gpus, was_read_throughout);
    std::optional<Microseconds> busy = 0us;
    for (const GpuUse& gpu : gpus) busy = sum_if_known(busy, gpu.busy);

    tres.gpu_utilization.min = !known ? gpus_unknown : (busy ? gpus_known : gpu_memory_known);
    tres.gpu_memory.max = cell_of(known_peak(gpus));
    for (const GpuUse& gpu : gpus)
        keep_larger(tres.gpu_utilization.max, code_of(peak_kind_of(gpu)));
    if (!known) return;
    tres.gpu_memory.min = cell_of(std::ranges::min_element(gpus, {}, &GpuUse::total)->total);
    tres.gpu_memory.total = std::ranges::count(gpus, std::optional(true), &GpuUse::used);
    if (busy) tres.gpu_utilization.total = *busy / 1ms;
}

GpuCells read_gpu_cells(const OutTres& tres) {
    GpuCells gpus;
    gpus.peak = size_in(tres.gpu_memory.max);
    if (tres.gpu_utilization.max > 0U) {
        gpus.peak_kind = code_in(tres.gpu_utilization.max, GpuPeakKind::beside_unlisted);
    }
    gpus.smallest_card = size_in(tres.gpu_memory.min);
    if (tres.gpu_utilization.min >= gpu_memory_known) gpus.used_cards = tres.gpu_memory.total;
    if (tres.gpu_utilization.min == gpus_known && tres.gpu_utilization.total) {
        gpus.busy = Milliseconds(*tres.gpu_utilization.total);
    }
    return gpus;
}

// Release 1.1 stored advice: the least request for a node and for a CPU or GPU, with the site's
// headroom and room for code. Rows do not say what the headroom was, so the default is taken out.
// Each option had its form in the low bits of its size.
void read_release_1_1(StepCells& cells, const OutTres& tres) {
    const auto without_headroom = [](Bytes least) { return scaled(least, 1 / 1.1); };
    if (const Cell job = tres.mem_node.min) {
        const Per per = code_in(*job % count_range, Per::gpu).value_or(Per::node);
        cells.job_option = {per, Bytes{*job - *job % count_range}};
    }
    if (const Cell own = tres.mem_high.min) cells.own_option = Bytes{*own - *own % count_range};
    if (tres.mem_low.min) cells.kills.at_step_limit = true;
    if (!tres.mem_node.max) return;

    // After a kill, the advice was a guess that says nothing of what the job held.
    cells.reporting_nodes = std::numeric_limits<std::uint64_t>::max();
    if (cells.kills.any()) return;
    const Bytes held = without_headroom(Bytes{*tres.mem_node.max} - least_code_size);
    cells.node = {held, held};
    if (tres.mem_high.max && !cells.own_option) {
        cells.unit = {{}, without_headroom(Bytes{*tres.mem_high.max})};
    }
}

}  // namespace

OutTres cells_for(const Record& step_on_node) {
    const Record& record = step_on_node;
    const StepRecord& step = record.steps.at(0);
    OutTres tres;
    add_gpu_cells(tres, record.gpus);
    if (!record.footprint) return tres;

    const auto count_if = [](bool so) { return so ? Cell(1) : std::nullopt; };
    tres.pages = {record.footprint->node.held.count, code_of(measurer_of(record)), 1};
    tres.node = {record.footprint->node.most.count, record.policy.allowed_ram_percent,
                 cell_of(cache_shortfall(record.usage))};
    tres.vmem = {cell_of(step.usage.address_space), code_of(trend_of(step)),
                 count_if(step.usage.heap_follows_limit)};
    if (std::ranges::any_of(record.gpus, &GpuUse::is_host_memory)) {
        tres.vmem.total = tres.vmem.total.value_or(0) + host_memory_unit;
    }
    tres.mem_pss.max = cell_of(step.usage.mapped_files);

    const Kills kills = kills_in(record, step.usage);
    tres.mem_node.total = count_if(kills.node_ran_out);
    tres.mem_high.total = count_if(kills.at_job_limit);
    tres.mem_low.total = count_if(kills.at_step_limit);
    add_request_cells(tres, record, step);
    return tres;
}

StepCells read_cells(const OutTres& tres) {
    StepCells cells;
    cells.kills = {tres.mem_low.total > 0U, tres.mem_high.total > 0U, tres.mem_node.total > 0U};
    cells.gpus = read_gpu_cells(tres);
    cells.mapped_files = size_in(tres.mem_pss.max);
    if (const std::uint64_t units = tres.mem_low.max.value_or(0) % count_range; units > 0) {
        cells.fullest = {Bytes{*tres.mem_low.max - units} * units, units};
    }
    cells.measurer = code_in(tres.pages.min, Measurer::probe);
    if (!tres.pages.total) {
        read_release_1_1(cells, tres);
        return cells;
    }

    cells.reporting_nodes = tres.pages.total;
    if (tres.pages.max && tres.node.max) cells.node = {{*tres.pages.max}, {*tres.node.max}};
    if (tres.node.min) cells.allowed_ram_percent = static_cast<unsigned>(*tres.node.min);
    cells.cache_shortfall = size_in(tres.node.total);
    cells.address_space = size_in(tres.vmem.max);
    cells.trend = code_in(tres.vmem.min, Trend::flat).value_or(Trend::changing);
    cells.heap_follows_limit = tres.vmem.total.value_or(0) % host_memory_unit > 0;
    cells.gpus.is_host_memory = tres.vmem.total >= host_memory_unit;

    const auto per = code_in(tres.mem_pss.min, Per::gpu);
    if (!per || !tres.mem_node.min) return cells;
    cells.job_option = {*per, Bytes{*tres.mem_node.min}};
    cells.own_option = size_in(tres.mem_high.min);
    if (tres.mem_high.max && tres.mem_low.min) {
        const Bytes size = cells.own_option.value_or(cells.job_option->size);
        cells.unit = {{*tres.mem_high.max}, size - Bytes{*tres.mem_low.min}};
    }
    return cells;
}

}  // namespace highwater
