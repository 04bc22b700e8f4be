#include "cli/backtest/job_lines.hpp"

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

#include "cli/shell/json.hpp"
#include "common/base/text.hpp"

namespace highwater::cli {
namespace {

constexpr std::size_t longest_job_line = kib(16).count;

// A value as it was written or, if that is long, what kind it is.
std::string value_text(const json::Value& value) {
    constexpr std::size_t longest = 40;
    const std::string written = json::line(value);
    return written.size() <= longest ? written : fmt::format("a long {}", value.type_name());
}

// These throw, as the JSON library does, and parse_job_lines() adds the line's number.
[[noreturn]] void refuse_value(const json::Value& job, const char* key, std::string_view form) {
    throw std::invalid_argument(fmt::format("\"{}\" is {}; give it as {}", key,
                                            job.contains(key) ? value_text(job[key]) : "missing",
                                            form));
}

double amount_at(const json::Value& job, const char* key, std::string_view unit, double most) {
    const json::Value value = job.value(key, json::Value());
    if (value.is_number() && value >= 0 && value <= most) return value;
    refuse_value(job, key, fmt::format("a number of {} from 0 to {:g}", unit, most));
}

bool flag_at(const json::Value& job, const char* key, bool usual) {
    if (!job.contains(key)) return usual;
    if (!job[key].is_boolean()) refuse_value(job, key, "true or false");
    return job[key];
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

// What accounting knows of a job beyond its sizes and times. The rule needs these to decide as it
// did before the job was written to a line.
void read_circumstances(const json::Value& job, ReplayedJob& ended) {
    PastRun& run = ended.run;
    ended.batch = flag_at(job, "from_sbatch", true);
    run.measured = !flag_at(job, "stock_figure", false);
    run.failed = flag_at(job, "failed_without_kill", false);
    run.idle = flag_at(job, "idle_timeout", false);
    if (job.value("job", json::Value()).is_number_unsigned()) run.job = job["job"];
    if (job.contains("name_family")) {
        if (!job["name_family"].is_string()) refuse_value(job, "name_family", "a string");
        run.family = job["name_family"];
    }
    if (job.contains("cut_short_bytes")) {
        run.completed = false;
        run.need = size_at(job, "cut_short_bytes").value_or(Bytes{});
    }
}

// Only what differs from a plain batch job that completed.
void write_circumstances(const ReplayedJob& ended, json::Value& job) {
    const PastRun& run = ended.run;
    if (!ended.batch) job["from_sbatch"] = false;
    if (!run.measured) job["stock_figure"] = true;
    if (run.failed) job["failed_without_kill"] = true;
    if (run.idle) job["idle_timeout"] = true;
    if (run.family != name_family(ended.name)) job["name_family"] = run.family;
    if (!run.completed) job["cut_short_bytes"] = run.need.count;
}

json::Value object_on(std::string_view line) {
    if (line.size() > longest_job_line) {
        throw std::invalid_argument(
            "it is over 16 KiB long; give one job on each line, and leave out long values");
    }
    std::string where;
    try {
        if (auto value = json::Value::parse(line); value.is_object()) return value;
    } catch (const json::Value::out_of_range&) {
        throw std::invalid_argument("it has a number too large to read; give bytes and seconds");
    } catch (const json::Value::parse_error& error) {
        if (std::string_view(error.what()).find("ill-formed UTF-8") != std::string_view::npos) {
            throw std::invalid_argument("it has a byte that is not UTF-8; save the file as UTF-8");
        }
        where = fmt::format(" (see byte {})", error.byte);
    }
    throw std::invalid_argument(
        fmt::format("it is not a JSON object{}; give one on each line", where));
}

ReplayedJob parse_job_line(std::string_view line) {
    const json::Value job = object_on(line);
    if (!job.value("name", json::Value()).is_string()) refuse_value(job, "name", "a string");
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
    read_circumstances(job, ended);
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
    json::Value line = {
        {"job", job.run.job},
        {"user", job.user},
        {"name", job.name},
        {"nodes", job.run.shape.nodes},
        {"cpus", job.run.shape.cpus},
        {"tasks", json::or_null(job.run.shape.tasks)},
        {"submit", seconds(job.submitted)},
        {"start", seconds(job.started)},
        {"end", seconds(job.ended)},
        {"request_bytes", json::or_null(job.request)},
        {"need_bytes", job.run.completed ? json::Value(job.run.need.count) : json::Value()}};
    write_circumstances(job, line);
    return json::line(line);
}

std::string with_grant(std::string_view line, const std::optional<Bytes>& grant) {
    auto job = json::Value::parse(line);
    job["granted_bytes"] = json::or_null(grant);
    return json::line(job);
}

}  // namespace highwater::cli
