#include "common/slurm/sacct_gpus.hpp"

#include <algorithm>

namespace highwater {
namespace {

// A step leaves its cells as it ends. Until then, sstat has Highwater's figure for the step alone.
std::optional<Bytes> measured_gpu_peak(const SacctStep& step) {
    const StepFigures& figures = step.figures;
    const bool ours_so_far = step.running() && (figures.charged || figures.low);
    return std::max(figures.cells.gpus.peak, ours_so_far ? figures.gpu_memory : std::nullopt);
}

bool has_measured_gpus(const SacctStep& step) {
    return measured_gpu_peak(step) > Bytes{} || step.figures.cells.gpus.used_cards;
}

// Slurm stores 0 where it cannot read a card, as under MIG. So a utilisation counts only beside
// some memory.
void add_polled_gpus(RunGpus& gpus, const SacctJob& job) {
    for (const SacctStep& step : job.steps) {
        const StepFigures& figures = step.figures;
        if (!figures.gpu_memory) continue;
        gpus.polled = true;
        keep_larger(gpus.peak, figures.gpu_memory);
        if (!figures.gpu_utilization || !job.ended) continue;
        const auto most = std::min(*figures.gpu_utilization, std::uint64_t{100} * job.gpus);
        const auto busy = std::chrono::duration<double>(step.elapsed) * static_cast<double>(most);
        gpus.busy = gpus.busy.value_or(0us) + std::chrono::round<Microseconds>(busy / 100);
    }
}

// Each step counts the cards that the job used while it ran, and does not say which they were. So
// the steps together used at most the sum. A step that spans the whole job has the count itself.
std::uint64_t used_cards_at_most(const SacctJob& job) {
    std::uint64_t sum = 0;
    std::uint64_t most = 0;
    bool any_spans_job = false;
    for (const SacctStep& step : job.steps) {
        const auto used = step.figures.cells.gpus.used_cards;
        if (!used) continue;
        sum += *used;
        keep_larger(most, *used);
        if (!is_srun(step.id) && step.nodes >= job.nodes) any_spans_job = true;
    }
    return any_spans_job ? most : sum;
}

void add_measured_gpus(RunGpus& gpus, const SacctJob& job) {
    gpus.whole = job.ended.has_value();
    gpus.busy = 0us;
    bool any_on_all_nodes = false;
    for (const SacctStep& step : job.steps) {
        const GpuCells& cells = step.figures.cells.gpus;
        if (!has_measured_gpus(step) && (step.gpus == 0 || step.id == "extern")) continue;
        keep_larger(gpus.peak, measured_gpu_peak(step));
        keep_larger(gpus.peak_kind, cells.peak_kind);
        if (const auto& size = cells.smallest_card) {
            gpus.smallest_card = std::min(*size, gpus.smallest_card.value_or(*size));
        }
        if (!cells.used_cards || step.figures.cells.reporting_nodes < step.nodes)
            gpus.whole = false;
        if (step.nodes >= job.nodes) any_on_all_nodes = true;
        gpus.busy = sum_if_known<Microseconds>(gpus.busy, cells.busy);
    }
    if (!any_on_all_nodes) gpus.whole = false;
    if (!gpus.whole) {
        gpus.busy.reset();
        if (gpus.peak == Bytes{}) gpus.peak.reset();
    } else if (gpus.given > 0) {
        gpus.unused = static_cast<std::uint32_t>(rise(used_cards_at_most(job), gpus.given));
    }
}

}  // namespace

RunGpus gpus_of(const SacctJob& rows) {
    RunGpus gpus;
    gpus.given = rows.gpus;
    gpus.is_host_memory = std::ranges::any_of(
        rows.steps, [](const SacctStep& step) { return step.figures.cells.gpus.is_host_memory; });
    if (std::ranges::any_of(rows.steps, has_measured_gpus)) {
        add_measured_gpus(gpus, rows);
    } else {
        add_polled_gpus(gpus, rows);
    }
    return gpus;
}

RunGpus gpus_of(std::span<const Record> nodes, const SacctJob& rows) {
    RunGpus gpus = gpus_of(nodes);
    if (gpus.cards.empty()) return gpus_of(rows);
    set_given_gpus(gpus, rows.gpus);
    return gpus;
}

}  // namespace highwater
