#include "cli/top/job_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/shell/json.hpp"
#include "cli/shell/table.hpp"
#include "cli/top/trend.hpp"
#include "common/record/gpus.hpp"

namespace highwater::cli {
namespace {

std::string trend_cell(std::optional<double> rate) {
    if (!rate) return "-";
    if (*rate == 0) return "flat";
    return fmt::format("{}{}/min", *rate > 0 ? '+' : '-',
                       size_text(scaled(Bytes{60}, std::abs(*rate))));
}

Style urgency(std::optional<double> share, std::optional<Milliseconds> time_left) {
    if (share >= 0.95) return Style::bad;
    return share >= 0.8 || (time_left && *time_left < 10min) ? Style::warning : Style::plain;
}

std::string id_text(const RunningJob& job) {
    return job.record ? job.record->job.id_text() : job.id;
}

std::optional<Milliseconds> time_to_limit(const RunningJob& job, std::optional<double> rate) {
    if (!job.share_of_limit()) return std::nullopt;
    return time_to_fill(*job.limit - *job.need() - job.stepd, rate);
}

// What the job's own sampler saw gives a trend from the first reading on.
std::vector<Moment> recorded_moments(const RunningJob& job) {
    if (!job.record) return {};
    std::vector<Moment> moments = job.record->usage.timeline;
    if (job.record->usage.latest) moments.push_back(*job.record->usage.latest);
    std::ranges::stable_sort(moments, {}, &Moment::time);
    return moments;
}

// What the fullest card holds now, and the most that any card has held.
Cells gpu_cells(const RunningJob& job) {
    std::optional<Bytes> now;
    for (const GpuUse& gpu : job.gpus) keep_larger(now, gpu.latest);
    const bool any_unknown =
        std::ranges::any_of(job.gpus, [](const GpuUse& gpu) { return !gpu.latest; });
    if (any_unknown && now == Bytes{}) now.reset();
    return {size_cell(now), size_cell(known_peak(job.gpus))};
}

json::Value gpus_json(const RunningJob& job) {
    json::Value list = json::Value::array();
    for (const GpuUse& gpu : job.gpus) {
        json::Value& its = list.emplace_back();
        its["index"] = gpu.index;
        its["uuid"] = json::or_null(gpu.uuid);
        its["name"] = json::or_null(gpu.name);
        its["total_bytes"] = json::or_null(gpu.total);
        its["latest_bytes"] = json::or_null(gpu.latest);
        its["peak_bytes"] = json::or_null(gpu.peak);
        its["utilization_percent"] = json::or_null(gpu.utilization_percent);
        its["stale"] = gpu.stale;
    }
    return list;
}

}  // namespace

void JobTable::update(std::vector<RunningJob> jobs) {
    jobs_ = std::move(jobs);
    auto earlier = std::exchange(recent_, {});
    for (const RunningJob& job : jobs_) {
        if (job.uid && !users_.contains(*job.uid)) users_[*job.uid] = user_name(*job.uid);
        auto& moments = recent_[job.id] = std::move(earlier[job.id]);
        if (!job.now) {
            moments.clear();
            continue;
        }
        if (moments.empty()) moments = recorded_moments(job);
        std::erase_if(moments, [&](const Moment& old) { return old.time >= job.now->time; });
        moments.push_back(*job.now);

        // One moment from before the window stays, to anchor its start.
        const auto inside =
            std::ranges::upper_bound(moments, job.now->time - trend_window, {}, &Moment::time);
        if (inside != moments.begin()) moments.erase(moments.begin(), std::prev(inside));
    }
}

std::vector<std::string> JobTable::lines(const Terminal& terminal) const {
    // A terminal keeps a line each for the heading, for what did not fit and for the cursor.
    const std::size_t shown = terminal.interactive
                                  ? std::min<std::size_t>(jobs_.size(), rise(3, terminal.rows))
                                  : jobs_.size();
    std::vector<Cells> rows{
        {"JOB", "USER", "NEED", "PEAK", "LIMIT", "USED", "CACHE", "TREND", "FULL-IN", "NAME"}};
    const bool any_gpu =
        std::ranges::any_of(jobs_, [](const RunningJob& job) { return !job.gpus.empty(); });
    const auto add_before_name = [&](const Cells& cells) {
        if (any_gpu) rows.back().insert(rows.back().end() - 1, cells.begin(), cells.end());
    };
    add_before_name({"GPU", "GPU-PEAK"});
    std::vector<Style> styles{Style::bold};
    for (std::size_t index = 0; index < shown; ++index) {
        const RunningJob& job = jobs_[index];
        const auto share = job.share_of_limit();
        const auto rate = growth_rate(recent_.at(job.id));
        const auto time_left = time_to_limit(job, rate);
        const auto safe = [&](const std::string& text) {
            return printable(text, terminal.charset);
        };
        rows.push_back({safe(id_text(job)), job.uid ? safe(users_.at(*job.uid)) : "-",
                        size_cell(job.need()), size_cell(job.peak()), size_cell(job.limit),
                        share ? fmt::format("{:.0f}%", 100 * *share) : "-", size_cell(job.cache),
                        trend_cell(rate), time_left ? duration_text(*time_left) : "-",
                        job.record ? safe(job.record->job.name.value_or("-")) : "-"});
        add_before_name(gpu_cells(job));
        styles.push_back(urgency(share, time_left));
    }
    std::vector<std::string> lines = aligned(rows, any_gpu ? "<<>>>>>>>>><" : "<<>>>>>>><");
    for (std::size_t index = 0; terminal.interactive && index < lines.size(); ++index) {
        lines[index] = terminal.styled(clipped(lines[index], terminal.columns - 1), styles[index]);
    }
    if (shown < jobs_.size()) lines.push_back(fmt::format("and {} more", jobs_.size() - shown));
    return lines;
}

std::string JobTable::as_json() const {
    const auto bytes = [](const std::optional<Bytes>& size) {
        return size ? json::Value(size->count) : json::Value();
    };
    json::Value list = json::Value::array();
    for (const RunningJob& job : jobs_) {
        const auto rate = growth_rate(recent_.at(job.id));
        const auto time_left = time_to_limit(job, rate);
        json::Value& its = list.emplace_back();
        its["job"] = id_text(job);
        its["job_id"] = json::or_null(parse_number(job.id));
        its["name"] = job.record ? json::or_null(job.record->job.name) : json::Value();
        its["uid"] = json::or_null(job.uid);
        its["user"] = job.uid ? json::Value(users_.at(*job.uid)) : json::Value();
        its["need_bytes"] = bytes(job.need());
        its["peak_need_bytes"] = bytes(job.peak());
        its["limit_bytes"] = bytes(job.limit);
        its["cache_bytes"] = bytes(job.cache);
        its["oom_kills"] = json::or_null(job.oom_kills);
        its["growth_bytes_per_second"] = json::or_null(rate);
        its["full_in_seconds"] = time_left ? json::Value(*time_left / 1s) : json::Value();
        its["gpus"] = gpus_json(job);
    }
    return json::text({{"jobs", list}});
}

}  // namespace highwater::cli
