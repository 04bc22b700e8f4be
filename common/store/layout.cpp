#include "common/store/layout.hpp"

#include <fmt/core.h>

#include <algorithm>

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
    return path(archive, node_file(node));
}

std::string user_folder(uid_t uid) { return std::to_string(uid); }

std::string spare_user_folder(uid_t uid, std::string_view random) {
    return fmt::format("{}.{}", uid, random);
}

std::optional<uid_t> user_of_folder(std::string_view name) {
    return parse_number<uid_t>(take_until(name, '.'));
}

std::string day_folder(WallTime time) {
    const std::chrono::year_month_day date(std::chrono::floor<std::chrono::days>(time));
    return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                       static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::string node_file(const std::string& node) { return node + ".jsonl"; }

std::string packed_day(const std::string& day) { return day + ".jsonl"; }

std::string packed_day_draft(const std::string& day, WallTime now) {
    return fmt::format("{}.{}.draft", day, now.time_since_epoch() / 1h);
}

bool is_draft(std::string_view name) { return name.ends_with(".draft"); }

std::optional<std::string> day_in(std::string_view name) {
    const std::string_view day = take_until(name, '.');
    const auto fits = [](char letter, char form) {
        return form == '0' ? letter >= '0' && letter <= '9' : letter == form;
    };
    if (!std::ranges::equal(day, std::string_view("0000-00-00"), fits)) return std::nullopt;
    return std::string(day);
}

std::optional<WallTime> start_of_day_in(std::string_view name) {
    if (!day_in(name)) return std::nullopt;
    const std::chrono::year year(*parse_number<int>(name.substr(0, 4)));
    const std::chrono::month month(*parse_number<unsigned>(name.substr(5, 2)));
    const std::chrono::day day(*parse_number<unsigned>(name.substr(8, 2)));
    return std::chrono::sys_days(year / month / day);
}

}  // namespace layout

std::string SpooledFor::name(const std::string& spooled_record) const {
    return fmt::format("{}.{}.{}", spooled_record, uid, gid);
}

std::optional<SpooledFor> SpooledFor::parse(std::string_view name) {
    const auto parts = split(name, '.');
    if (parts.size() != 4) return std::nullopt;
    const auto owner = parse_number<uid_t>(parts[2]);
    const auto group = parse_number<gid_t>(parts[3]);
    if (!owner || !group) return std::nullopt;
    return SpooledFor{*owner, *group};
}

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
