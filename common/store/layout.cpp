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
    return fmt::format("{}.{}.{}", started.text(), step, final ? "json" : "checkpoint");
}

std::optional<StepFile> StepFile::parse(std::string_view name) {
    const auto started = BootTime::parse(take_until(name, '.'));
    const auto step = take_until(name, '.');
    if (!started || step.empty() || (name != "json" && name != "checkpoint")) return std::nullopt;
    return StepFile{*started, std::string(step), name == "json"};
}

std::string replaced_list_name(const StepFile& folded) {
    return fmt::format("{}.{}.replaces", folded.started.text(), folded.step);
}

std::string ClosedMark::name() const {
    return fmt::format(".closed.{}.{}", closed.text(),
                       job_start ? std::to_string(*job_start) : "unknown");
}

std::optional<ClosedMark> ClosedMark::parse(std::string_view name) {
    if (!take_until(name, '.').empty() || take_until(name, '.') != "closed") return std::nullopt;
    const auto closed = BootTime::parse(take_until(name, '.'));
    if (!closed) return std::nullopt;
    return ClosedMark{*closed, parse_number(name)};
}

}  // namespace highwater
