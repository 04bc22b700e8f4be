#include "cli/metrics/job_metrics.hpp"

#include <algorithm>

#include "common/render/prometheus.hpp"
#include "common/store/state_folder.hpp"

namespace highwater::cli {
namespace {

std::optional<double> number(const std::optional<Bytes>& size) {
    return size ? std::optional(ratio(*size, Bytes{1})) : std::nullopt;
}

std::optional<double> number(const std::optional<std::uint64_t>& count) {
    return count ? std::optional(static_cast<double>(*count)) : std::nullopt;
}

std::string count_gauge(std::string_view name, std::string_view help, std::uint64_t count) {
    return gauge(name, help, {{static_cast<double>(count)}});
}

// One series for each card of each job that has labels.
std::string gpu_metrics(const std::vector<RunningJob>& jobs, const std::vector<Labels>& labels) {
    const auto each_card = [&](std::string_view name, std::string_view help, auto figure) {
        std::vector<GaugeValue> samples;
        for (std::size_t index = 0; index < labels.size(); ++index) {
            for (const GpuUse& gpu : jobs[index].gpus) {
                const std::optional<double> value = figure(gpu);
                if (!value) continue;
                Labels its = labels[index];
                its.emplace_back("gpu", std::to_string(gpu.index));
                its.emplace_back("uuid", gpu.uuid.value_or(""));
                its.emplace_back("model", gpu.name.value_or(""));
                samples.push_back({*value, std::move(its)});
            }
        }
        return gauge(name, help, samples);
    };
    return each_card("job_gpu_held_bytes", "What the job held on the card at its last checkpoint.",
                     [](const GpuUse& gpu) { return number(gpu.latest); }) +
           each_card("job_gpu_peak_bytes", "The most that the job has held on the card so far.",
                     [](const GpuUse& gpu) { return number(gpu.peak); }) +
           each_card("job_gpu_total_bytes", "The size of the card.",
                     [](const GpuUse& gpu) { return number(gpu.total); }) +
           each_card("job_gpu_utilization_ratio",
                     "The part of the job's time so far for which it kept the card busy.",
                     [](const GpuUse& gpu) {
                         const auto& percent = gpu.utilization_percent;
                         return percent ? std::optional(*percent / 100.0) : std::nullopt;
                     }) +
           each_card("job_gpu_stale", "1 if the card's driver has stopped answering.",
                     [](const GpuUse& gpu) { return gpu.stale ? 1.0 : 0.0; });
}

}  // namespace

std::string running_metrics(const std::vector<RunningJob>& jobs, std::size_t most_jobs) {
    std::vector<Labels> labels;
    for (const RunningJob& job : jobs) {
        if (labels.size() == most_jobs) break;
        labels.push_back({{"job_id", job.id}, {"user", job.uid ? user_name(*job.uid) : ""}});
    }
    std::string text;
    const auto total = [&](std::string_view name, std::string_view help, auto figure) {
        double sum = 0;
        for (const RunningJob& job : jobs) sum += number(std::invoke(figure, job)).value_or(0);
        text += gauge(name, help, {{sum}});
    };
    const auto each = [&](std::string_view name, std::string_view help, auto figure) {
        std::vector<GaugeValue> samples;
        for (std::size_t index = 0; index < labels.size(); ++index) {
            const auto value = number(std::invoke(figure, jobs[index]));
            if (value) samples.push_back({*value, labels[index]});
        }
        text += gauge(name, help, samples);
    };
    const auto unmeasured =
        std::ranges::count(jobs, false, [](const RunningJob& job) { return job.now.has_value(); });

    text += count_gauge("jobs", "Jobs on this node.", jobs.size());
    text += count_gauge("jobs_unmeasured", "Jobs whose present need is unknown.",
                        static_cast<std::uint64_t>(unmeasured));
    text += count_gauge("jobs_omitted", "Jobs beyond --max-jobs, which count only in the totals.",
                        jobs.size() - labels.size());
    total("node_need_bytes", "What the measured jobs need now.", &RunningJob::need);
    total("node_cache_bytes", "Reclaimable cache charged to the measured jobs.",
          &RunningJob::cache);
    total("node_limit_bytes", "The sum of the jobs' memory limits.", &RunningJob::limit);
    each("job_need_bytes", "Memory that the job holds now and cannot give back.",
         &RunningJob::need);
    each("job_peak_need_bytes", "The job's highest need so far.", &RunningJob::peak);
    each("job_cache_bytes", "Reclaimable cache charged to the job.", &RunningJob::cache);
    each("job_limit_bytes", "The job's memory limit on this node.", &RunningJob::limit);
    each("job_oom_kills", "Processes of the job killed for memory.", &RunningJob::oom_kills);
    return text + gpu_metrics(jobs, labels);
}

// Each run of a requeued job has a folder of its own, and counts.
std::string ended_metrics(const std::string& dir) {
    if (!ended_jobs(dir) || !exists(dir)) return {};

    std::uint64_t ended = 0;
    std::uint64_t killed = 0;
    const std::string runs = layout::path(dir, layout::jobs);
    for (const std::string& name : names_in(runs)) {
        const auto folder =
            open_file(layout::path(runs, name), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        struct stat status {};
        if (name == layout::draft || !folder || fstat(folder->get(), &status) != 0) continue;
        if (modified_at(status) < wall_now() - 15min) continue;
        const auto record = read_record(*folder, layout::record);
        if (!record) continue;
        ++ended;
        if (record->usage.oom_kills > 0U) ++killed;
    }
    return count_gauge("recently_ended_jobs", "Jobs that ended in the last 15 minutes.", ended) +
           count_gauge("recently_killed_jobs",
                       "Jobs that ended in the last 15 minutes and had an OOM kill.", killed);
}

}  // namespace highwater::cli
