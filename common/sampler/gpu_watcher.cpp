#include "common/sampler/gpu_watcher.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/kernel/slurm_cgroups.hpp"
#include "common/record/gpus.hpp"

namespace highwater {

GpuWatcher::GpuWatcher(GpuWatch watch, pid_t member, const HelperProcess::Launcher& launcher)
    : given_(watch.given), process_(known(HelperProcess::start(launcher))) {
    if (!process_) return;
    const auto path = slurm_path_in(text_of(fmt::format("/proc/{}/cgroup", member)));
    if (path && watch.job_id != 0) {
        watch.job_cgroup = path->job;
        watch.step_cgroup = path->step;
    }
    process_->send(wire::frame(watch));
}

void GpuWatcher::update() {
    if (!process_) return;
    if (auto figures = read_gpu_figures(process_->progress_file())) figures_ = std::move(figures);
    const auto now = Clock::now();
    overdue_ = figures_ ? !figures_->no_driver && now - figures_->read_at > longest_gpu_silence
                        : now - started_ > longest_gpu_start;
}

// The tasks have left the cards by now, so only the driver's accounting can have anything to add.
void GpuWatcher::finish() {
    constexpr Milliseconds patience = 500ms;
    update();
    if (process_ && figures_ && !overdue_ &&
        std::ranges::any_of(figures_->gpus, [](const GpuUse& gpu) { return !!gpu.peak_high; })) {
        process_->send(wire::frame(Ready{}));
        if (process_->receive(Clock::now() + patience)) {
            update();
        } else {
            for (GpuUse& gpu : figures_->gpus) gpu.peak_high.reset();
        }
    }
    process_.reset();
}

bool GpuWatcher::is_stale() const {
    return overdue_ || (figures_ && std::ranges::any_of(figures_->gpus, &GpuUse::stale));
}

StepGpuUse GpuWatcher::step_use() const {
    StepGpuUse use = figures_ ? figures_->step : StepGpuUse{};
    if (is_stale()) {
        const bool saw_any = use.peak > Bytes{};
        use = {std::nullopt, saw_any ? use.peak : std::nullopt, std::nullopt, std::nullopt};
    }
    if (use.busy && figures_->read_at > started_) {
        const double share = in_seconds(*use.busy) / in_seconds(figures_->read_at - started_);
        use.mean_utilization = static_cast<unsigned>(std::lround(100 * share));
    }
    return use;
}

void GpuWatcher::describe(Record& record) const {
    record.gpus.clear();
    if (figures_ && !figures_->no_driver) {
        record.gpus = figures_->gpus;
    } else {
        for (const std::uint32_t index : given_) record.gpus.emplace_back().index = index;
    }
    if (record.gpus.empty()) return;

    // What was seen until then stands, but that nothing was seen no longer says anything.
    for (GpuUse& gpu : record.gpus) {
        gpu.stale = gpu.stale || overdue_;
        if (!gpu.stale) continue;
        gpu.latest.reset();
        gpu.peak_high.reset();
        if (gpu.used == true) continue;
        gpu.used.reset();
        gpu.peak.reset();
    }
    record.steps.front().gpu_peak = step_use().peak;
    set_gpu_utilization(record);
}

}  // namespace highwater
