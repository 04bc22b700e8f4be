// Records for tests to start from.
#pragma once

#include "common/record/record.hpp"

// What one ended step has to say about job 7, in which it was alone.
inline highwater::Record step_record(const std::string& id, std::uint64_t need_mib,
                                     highwater::WallTime started = highwater::wall_now()) {
    using namespace highwater;
    Moment peak{started + 1s, {}};
    peak.held.anonymous = mib(need_mib);

    StepRecord step;
    step.id = id;
    step.started = started;
    step.updated = started + 2s;
    step.partial = false;
    step.usage.need = Need{mib(need_mib), mib(need_mib), mib(need_mib)};
    step.usage.charged_peak = mib(need_mib + 5);
    step.usage.limit = mib(1000);
    step.usage.peak = step.usage.latest = peak;
    step.usage.timeline = {{started, {}}, peak};
    step.usage.oom_kills = 0;

    Record record;
    record.job.id = 7;
    record.job.node = "n1";
    record.job.uid = getuid();
    record.job.node_count = 1;
    record.job.requested = mib(1000);
    record.source = Source::cgroup_v2;
    record.usage = step.usage;
    record.memory_stat = "anon 1\n";
    record.steps = {step};
    return record;
}

// A card of 80G that was read throughout a step of step_record(), and was busy for half of it.
inline highwater::GpuUse gpu_use(std::uint32_t index, std::uint64_t peak_gib) {
    using namespace highwater;
    GpuUse gpu;
    gpu.index = index;
    gpu.name = "NVIDIA H100";
    gpu.total = gib(80);
    gpu.peak = gpu.latest = gib(peak_gib);
    gpu.used = peak_gib > 0;
    gpu.busy = peak_gib > 0 ? 1s : 0s;
    gpu.utilization_percent = peak_gib > 0 ? 50 : 0;
    return gpu;
}
