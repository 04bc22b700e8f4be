#include "common/model/process_model.hpp"

#include <algorithm>
#include <cmath>

namespace highwater {

std::optional<Bytes> ProcessModel::add(const ScanReply& reply, bool with_pss) {
    std::optional<Bytes> huge_pages;
    for (const TargetScan& target : reply.targets) {
        if (target.pids.empty()) continue;
        huge_pages = sum_of_known(huge_pages, {target.totals.huge_pages});
        keep_larger(peaks_.mapped_files, {target.totals.mapped_files});
        keep_larger(peaks_.locked_files, {target.totals.locked_files});
        keep_larger(peaks_.mapped_shared, {target.totals.mapped_shared});
        keep_larger(peaks_.address_space, {target.totals.address_space});
        keep_larger(peaks_.heap_follows_limit, target.totals.heap_follows_limit);
        if (target.task >= tasks_.size() || tasks_[target.task].figures.ended) continue;

        Task& task = tasks_[target.task];
        task.figures.pids = target.pids;
        if (with_pss) task.add_pss(target.totals);
        if (target.totals.complete) task.add_counters(target.totals);
    }
    keep_larger(peaks_.huge_pages, huge_pages);
    return with_pss ? std::optional(add_pss(reply)) : std::nullopt;
}

void ProcessModel::Task::add_pss(const ProcessTotals& totals) {
    keep_larger(figures.pss_peak, totals.pss);
    if (!totals.needed) return;
    const Bytes peak = std::max(*totals.needed, figures.need.value_or(Need{}).estimate);
    if (!totals.pss && *totals.needed == peak) figures.pss_peak.reset();
    figures.current_need = totals.needed;
    figures.need = Need{peak, peak, std::nullopt};
}

// The counters of a process that init reaps are lost, so the sums can fall: the highest stands.
void ProcessModel::Task::add_counters(const ProcessTotals& totals) {
    const IoCounts io = figures.io.value_or(IoCounts{});
    figures.io = {std::max(io.read, totals.io.read), std::max(io.written, totals.io.written)};
    figures.virtual_size = totals.virtual_size;
    keep_larger(figures.virtual_peak, figures.virtual_size);
    keep_larger(figures.major_faults, {totals.major_faults});

    const Microseconds used = totals.cpu.total() - figures.cpu.value_or(CpuTime{}).total();
    if (used >= 0us) figures.cpu = totals.cpu;
    if (totals.frequency == 0) return;
    const double weight = std::max(in_seconds(used), 1e-6);
    frequency_by_time += totals.frequency * weight;
    time += weight;
    figures.frequency = static_cast<std::uint32_t>(std::lround(frequency_by_time / time));
}

Bytes ProcessModel::add_pss(const ScanReply& reply) {
    Bytes needed;
    Bytes files;
    Bytes shared;
    std::optional<Bytes> pss = Bytes{};
    for (const TargetScan& target : reply.targets) {
        needed += target.totals.needed.value_or(Bytes{});
        files += target.totals.pss_files.value_or(Bytes{});
        shared += target.totals.pss_shared.value_or(Bytes{});
        pss = sum_if_known(pss, target.totals.pss);
    }
    keep_larger(peaks_.mapped_files, {files});
    keep_larger(peaks_.mapped_shared, {shared});

    if (needed < peaks_.needed) {
        if (peaks_.pss) keep_larger(peaks_.pss, pss);
    } else {
        // A peak at which some process could not be read is unknown, whatever was read before it.
        peaks_.needed = needed;
        peaks_.pss = pss ? std::max(peaks_.pss, pss) : std::nullopt;
        peaks_.largest = reply.largest;
    }
    return needed;
}

void ProcessModel::finish_task(std::size_t index) {
    TaskFigures& figures = tasks_.at(index).figures;
    figures.ended = true;
    figures.pids.clear();
    if (figures.current_need) figures.current_need = Bytes{};
    if (figures.virtual_size) figures.virtual_size = Bytes{};
}

}  // namespace highwater
