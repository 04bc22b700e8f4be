#include "cli/run/plugin_figure.hpp"

#include <thread>

#include "common/base/file.hpp"
#include "common/kernel/probe_status.hpp"
#include "common/model/pace.hpp"
#include "common/store/state_folder.hpp"

namespace highwater::run {
namespace {

// The plugin saves a checkpoint within a sample and a second of any rise in the need.
std::optional<Record> await_checkpoint(const Record& own, const Settings& settings) {
    const Need& need = *own.usage.need;
    const StepRecord& step = own.steps.front();
    const auto deadline = Clock::now() + std::min<Milliseconds>(settings.interval, 5s) + 1500ms;
    while (true) {
        auto saved = known(read_live_job(settings.dir, own.job.id));
        const bool late = Clock::now() >= deadline;
        if (saved && saved->usage.need && saved->usage.peak) {
            if (saved->usage.measured_by != MeasuredBy::probe) return std::nullopt;
            const Bytes probed = saved->usage.need->estimate;
            const bool higher = probed > need.estimate || same_level(probed, need.estimate);
            const StepRecord* its = saved->step(step.id);
            if (higher || (its != nullptr && its->updated >= step.updated)) return saved;

            // The sampler of a step that is old enough to rest may not have seen the rise yet.
            const bool awake =
                its != nullptr &&
                (step.updated - its->started) / flat_time_per_rest <= settings.interval;
            if (late && awake && (probed > need.low || same_level(probed, need.low))) return saved;
        }
        if (late) return std::nullopt;
        std::this_thread::sleep_for(100ms);
    }
}

}  // namespace

void use_plugin_figure(Record& record, const Site& site) {
    if (!site.spank_line) return;
    const Settings settings = for_node(site.settings, record.job.node);
    if (!settings.probe || exists(off_switch) || !exists(probe_paths::folder)) return;

    const auto saved = await_checkpoint(record, settings);
    StepRecord& step = record.steps.front();
    if (!saved || saved->usage.peak->time < step.started) return;
    record.job = saved->job;
    for (Usage* usage : {&record.usage, &step.usage}) {
        usage->need = saved->usage.need;
        usage->measured_by = saved->usage.measured_by;
        usage->uncharged_shared = saved->usage.uncharged_shared;
        usage->reread_files = saved->usage.reread_files;
        usage->peak = saved->usage.peak;
        usage->peak_process = saved->usage.peak_process;
    }
}

}  // namespace highwater::run
