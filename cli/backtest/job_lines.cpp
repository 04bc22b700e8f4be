#include "cli/backtest/job_lines.hpp"

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

#include "cli/shell/json.hpp"
#include "cli/shell/table.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {
namespace {

constexpr std::size_t longest_job_line = kib(16).count;

// These throw, as the JSON library does, and parse_job_lines() adds the line's number.
double amount_at(const json::Value& job, const char* key, std::string_view unit, double most) {
    const json::Value value = job.value(key, json::Value());
    if (value.is_number() && value >= 0 && value <= most) return value;
    throw std::invalid_argument(
        fmt::format("\"{}\" is {}; give it as a number of {}", key,
                    job.contains(key) ? clipped(json::line(value), 40) : "missing", unit));
}

WallTime time_at(const json::Value& job, const char* key) {
    return WallTime(Milliseconds(std::llround(amount_at(job, key, "seconds", 1e11) * 1000)));
}

// Null and 0 both stand for a size that is not known.
std::optional<Bytes> size_at(const json::Value& job, const char* key) {
    if (job.contains(key) && job[key].is_null()) return std::nullopt;
    const Bytes size{static_cast<std::uint64_t>(amount_at(job, key, "bytes", 1e18))};
    return size > Bytes{} ? std::optional(size) : std::nullopt;
}

std::optional<std::uint32_t> count_at(const json::Value& job, const char* key) {
    if (job.value(key, json::Value()).is_null()) return std::nullopt;
    return std::max(1U, static_cast<std::uint32_t>(amount_at(job, key, key, 1e9)));
}

ReplayedJob parse_job_line(std::string_view line) {
    if (line.size() > longest_job_line) {
        throw std::invalid_argument("it is over 16 KiB long; give one job on each line");
    }
    const auto job = json::Value::parse(line, nullptr, false);
    if (!job.is_object()) {
        throw std::invalid_argument("it is not a JSON object in UTF-8; give one on each line");
    }
    if (!job.value("name", json::Value()).is_string()) {
        throw std::invalid_argument("it has no \"name\"; give the job's name as a string");
    }
    ReplayedJob ended;
    ended.name = job["name"];
    ended.user = job.value("user", json::Value()).dump();
    ended.submitted = time_at(job, "submit");
    ended.started = time_at(job, "start");
    ended.ended = time_at(job, "end");
    ended.request = size_at(job, "request_bytes");
    ended.run.request = ended.request.value_or(Bytes{});
    ended.run.family = name_family(ended.name);
    ended.run.shape = {count_at(job, "nodes").value_or(1), count_at(job, "cpus").value_or(1),
                       count_at(job, "tasks")};
    ended.run.need = size_at(job, "need_bytes").value_or(Bytes{});
    if (ended.ended < ended.started) {
        throw std::invalid_argument(R"(the job ends before it starts; check "start" and "end")");
    }
    return ended;
}

}  // namespace

Result<JobLines> parse_job_lines(std::string_view text) {
    JobLines parsed;
    for (std::size_t number = 1; !text.empty(); ++number) {
        const std::string_view line = trim(take_until(text, '\n'));
        if (line.empty()) continue;
        try {
            parsed.jobs.push_back(parse_job_line(line));
        } catch (const std::invalid_argument& error) {
            return fail(fmt::format("line {}: {}", number, error.what()));
        }
        parsed.lines.push_back(line);
    }
    return parsed;
}

std::string job_line(const ReplayedJob& job) {
    const auto seconds = [](WallTime time) { return time.time_since_epoch() / 1s; };
    return json::line(
        {{"job", job.run.job},
         {"user", job.user},
         {"name", job.name},
         {"nodes", job.run.shape.nodes},
         {"cpus", job.run.shape.cpus},
         {"tasks", json::or_null(job.run.shape.tasks)},
         {"submit", seconds(job.submitted)},
         {"start", seconds(job.started)},
         {"end", seconds(job.ended)},
         {"request_bytes", json::or_null(job.request)},
         {"need_bytes", job.run.completed ? json::Value(job.run.need.count) : json::Value()}});
}

std::string with_grant(std::string_view line, const std::optional<Bytes>& grant) {
    auto job = json::Value::parse(line);
    job["granted_bytes"] = json::or_null(grant);
    return json::line(job);
}

}  // namespace highwater::cli
