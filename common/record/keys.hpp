// The name of every key in a record. One list serves both reading and writing, so the two cannot
// drift apart. Sites script against these names: add to them, but never change one.
#pragma once

#include <array>
#include <concepts>
#include <string_view>

#include "common/record/record.hpp"

namespace highwater {

constexpr std::array<std::string_view, 3> source_names{"cgroup-v1", "cgroup-v2", "pss"};
constexpr std::array<std::string_view, 3> scope_names{"step", "job", "node"};
constexpr std::array<std::string_view, 2> measured_by_names{"samples", "probe"};
constexpr std::array<std::string_view, 3> form_names{"node", "cpu", "gpu"};
constexpr std::array<std::string_view, 3> ending_names{"completed", "cancelled", "failed"};

constexpr const auto& names_of(MeasuredBy /*any*/) { return measured_by_names; }
constexpr const auto& names_of(Source /*any*/) { return source_names; }
constexpr const auto& names_of(OomScope /*any*/) { return scope_names; }
constexpr const auto& names_of(Per /*any*/) { return form_names; }
constexpr const auto& names_of(Ending /*any*/) { return ending_names; }

template <class Enum>
constexpr std::string_view name_of(Enum value) {
    return names_of(value).at(static_cast<std::size_t>(value));
}

// Writing passes a constant value, and reading one to fill in.
template <class Value, class T>
concept A = std::same_as<std::remove_const_t<Value>, T>;

void keys(auto& key, A<CpuTime> auto& cpu) {
    key("user_seconds", cpu.user);
    key("system_seconds", cpu.system);
}

void keys(auto& key, A<Moment> auto& moment) {
    key("time", moment.time);
    key("anonymous_bytes", moment.held.anonymous);
    key("shared_bytes", moment.held.shared);
    key("locked_bytes", moment.held.locked);
    key("kernel_bytes", moment.held.kernel);
    key("swap_bytes", moment.held.swap);
    key("cache_bytes", moment.held.cache);
}

void keys(auto& key, A<OomVictim> auto& victim) {
    key("pid", victim.pid);
    key("name", victim.name);
    key("time", victim.time);
    key("limit", victim.scope);
    key("log_sequence", victim.log_sequence);
}

void keys(auto& key, A<PeakProcess> auto& process) {
    key("pid", process.pid);
    key("name", process.name);
    key("command", process.command);
    key("rss_bytes", process.size);
}

void keys(auto& key, A<Usage> auto& usage) {
    key.need(usage.need);
    key("measured_by", usage.measured_by);
    key("peak_process", usage.peak_process);
    key("mapped_files_bytes", usage.mapped_files);
    key("locked_files_bytes", usage.locked_files);
    key("uncharged_shared_bytes", usage.uncharged_shared);
    key("reread_files_bytes", usage.reread_files);
    key("address_space_bytes", usage.address_space);
    key("heap_follows_limit", usage.heap_follows_limit);
    key("dirty_peak_bytes", usage.dirty_peak);
    key("throttle_limit_bytes", usage.throttle_limit);
    key("charged_peak_bytes", usage.charged_peak);
    key("pss_peak_bytes", usage.pss_peak);
    key("huge_pages_peak_bytes", usage.huge_pages_peak);
    key("limit_bytes", usage.limit);
    key("limit_hits", usage.limit_hits);
    key("oom_kills", usage.oom_kills);
    key("oom_victims", usage.oom_victims);
    key("read_bytes", usage.read);
    key("refaulted_bytes", usage.refaulted);
    key("pressure_some_seconds", usage.some_stalled);
    key("pressure_full_seconds", usage.all_stalled);
    key("cpu", usage.cpu);
    key("peak", usage.peak);
    key("latest", usage.latest);
    key.rows("timeline", usage.timeline);
}

void keys(auto& key, A<GpuUse> auto& gpu) {
    key.required("index", gpu.index);
    key("uuid", gpu.uuid);
    key("name", gpu.name);
    key("total_bytes", gpu.total);
    key("peak_bytes", gpu.peak);
    key("peak_high_bytes", gpu.peak_high);
    key("latest_bytes", gpu.latest);
    key("unlisted_bytes", gpu.unlisted);
    key("used", gpu.used);
    key("busy_seconds", gpu.busy);
    key("utilization_percent", gpu.utilization_percent);
    key("looks_reserved", gpu.looks_reserved);
    key("is_host_memory", gpu.is_host_memory);
    key("stale", gpu.stale);
    key.rows("timeline", gpu.timeline);
}

void keys(auto& key, A<ProcessRecord> auto& process) {
    key("pid", process.pid);
    key("name", process.name);
    key("pss_bytes", process.pss);
    key("rss_bytes", process.resident);
}

void keys(auto& key, A<TaskRecord> auto& task) {
    key("task", task.id);
    key.need(task.need);
    key("charged_peak_bytes", task.charged_peak);
    key("pss_peak_bytes", task.pss_peak);
    key("cpu", task.cpu);
}

void keys(auto& key, A<MemoryOption> auto& option) {
    key.required("per", option.per);
    key.required("bytes", option.size);
}

void keys(auto& key, A<StepRecord> auto& step) {
    key.required("step", step.id);
    key("name", step.name);
    key("started", step.started);
    key("updated", step.updated);
    key("partial", step.partial);
    key("stale", step.stale);
    key("ending", step.ending);
    key("requested_bytes", step.request.share);
    key("own_option", step.request.own_option);
    key("is_whole_job", step.request.whole_job);
    keys(key, step.usage);
    key("remote_numa_bytes", step.remote_numa);
    key("gpu_peak_bytes", step.gpu_peak);
    key("processes", step.processes);
    key("tasks", step.tasks);
}

void keys(auto& key, A<JobFacts> auto& job) {
    key.required("job_id", job.id);
    key.required("node", job.node);
    key("uid", job.uid);
    key("job_name", job.name);
    key("account", job.account);
    key("partition", job.partition);
    key("node_count", job.node_count);
    key("restart_count", job.restart_count);
    key("array_job_id", job.array_id);
    key("array_task_id", job.array_task);
    key("het_job_id", job.het_leader);
    key("het_job_offset", job.het_offset);
    key("allocated_cpus", job.cpus);
    key("time_limit_seconds", job.time_limit);
    key("requested_bytes", job.requested);
    key("requested_per_cpu_bytes", job.requested_per_cpu);
    key("requested_per_gpu_bytes", job.requested_per_gpu);
}

void keys(auto& key, A<Footprint> auto& footprint) {
    key.required("held_bytes", footprint.held);
    key.required("most_bytes", footprint.most);
}

void keys(auto& key, A<JobFootprint> auto& footprint) {
    key.required("node", footprint.node);
    key("unit", footprint.unit);
}

void keys(auto& key, A<Policy> auto& policy) {
    key("headroom_percent", policy.headroom_percent);
    key("allowed_ram_percent", policy.allowed_ram_percent);
    key("vsize_percent", policy.vsize_percent);
    key("over_memory_kill", policy.over_memory_kill);
    key("schedules_memory", policy.schedules_memory);
}

void keys(auto& key, A<LeastRequest> auto& least) {
    key.required("per_node_bytes", least.per_node);
    key("per_unit_bytes", least.per_unit);
}

void keys(auto& key, const Suggestion& suggestion) {
    key("suggested_option", suggestion.option);
    key("suggested_mem_mib", suggestion.mem_mib);
    key("suggested_mem_per_cpu_mib", suggestion.mem_per_cpu_mib);
    key("suggested_mem_per_gpu_mib", suggestion.mem_per_gpu_mib);
    key("suggested_with_cache_mib", suggestion.with_cache_mib);
    key("suggestion_is_minimum", suggestion.is_minimum);
    key("suggested_step", suggestion.step);
    key("suggested_step_option", suggestion.step_option);
}

void keys(auto& key, A<Record> auto& record) {
    key.derived("format", record_format);
    keys(key, record.job);
    key("source", record.source);
    key.derived("partial", record.partial());
    key.derived("stale", record.stale());
    key("least_request", record.least_request);
    key("may_write_to_network", record.may_write_to_network);
    key("footprint", record.footprint);
    keys(key, record.policy);
    key("stepd_bytes", record.stepd);
    keys(key, record.usage);
    key("gpus", record.gpus);
    key("peak_step", record.peak_step);
    key("cgroup", record.cgroup);
    key("memory_stat", record.memory_stat);
    key("steps_omitted", record.steps_omitted);
    key("steps", record.steps);
}

}  // namespace highwater
