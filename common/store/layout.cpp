#include "common/store/layout.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"

namespace highwater {

namespace layout {

std::string job_folder(std::uint32_t job) { return std::to_string(job); }

std::string earlier_run_folder(std::uint32_t job, unsigned number) {
    return fmt::format("{}.run-{}", job, number);
}

std::string spooled_record(std::uint32_t job, std::chrono::system_clock::time_point time) {
    return fmt::format("{}.{}", time.time_since_epoch() / 1us, job);
}

std::string path(std::string_view folder, std::string_view name) {
    return fmt::format("{}/{}", folder, name);
}

std::string live_job_path(const std::string& dir, std::uint32_t job) {
    return path(path(dir, live), job_folder(job));
}

std::string ended_job_path(const std::string& dir, std::uint32_t job) {
    return path(path(dir, jobs), job_folder(job));
}

std::string record_path(const std::string& dir, std::uint32_t job) {
    return path(ended_job_path(dir, job), record);
}

std::string archive_path(const std::string& archive, const std::string& node) {
    return path(archive, node + ".jsonl");
}

}  // namespace layout

std::string StepFile::name() const {
    return fmt::format("{}.{}.{}", started.time_since_epoch().count(), step,
                       final ? "json" : "checkpoint");
}

std::optional<StepFile> StepFile::parse(std::string_view name) {
    const auto started = parse_number<std::int64_t>(take_until(name, '.'));
    const auto step = take_until(name, '.');
    if (!started || step.empty() || (name != "json" && name != "checkpoint")) return std::nullopt;
    return StepFile{WallTime(Milliseconds(*started)), std::string(step), name == "json"};
}

}  // namespace highwater
