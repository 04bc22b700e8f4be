#include "common/store/state_folder.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "common/base/text.hpp"
#include "common/record/json.hpp"

namespace highwater {
namespace {

Result<std::vector<std::uint32_t>> jobs_in(const std::string& folder) {
    std::vector<std::uint32_t> jobs;
    const auto names = list_folder(folder);
    if (!names && names.error().code == ENOENT) return jobs;
    if (!names) return fail(names.error());
    for (const std::string& name : *names) {
        if (const auto job = parse_number<std::uint32_t>(name)) jobs.push_back(*job);
    }
    std::ranges::sort(jobs);
    return jobs;
}

Result<std::string> read_json(const Descriptor& folder, const std::string& name) {
    return open_inside(folder, name, O_RDONLY | O_NONBLOCK).and_then([&](const Descriptor& file) {
        return read_all(file, name, largest_record);
    });
}

}  // namespace

Result<std::vector<std::uint32_t>> live_jobs(const std::string& dir) {
    return jobs_in(layout::path(dir, layout::live));
}

Result<std::vector<std::uint32_t>> ended_jobs(const std::string& dir) {
    return jobs_in(layout::path(dir, layout::jobs));
}

std::vector<StepFile> list_step_files(const Descriptor& live_job) {
    std::vector<StepFile> files;
    for (const auto& name : names_in(live_job)) {
        if (auto file = StepFile::parse(name)) files.push_back(std::move(*file));
    }
    std::ranges::sort(files, {}, [](const StepFile& file) {
        return std::tuple(file.started, file.step, !file.final);
    });
    const auto same_step = [](const StepFile& one, const StepFile& other) {
        return one.started == other.started && one.step == other.step;
    };
    files.erase(std::unique(files.begin(), files.end(), same_step), files.end());
    return files;
}

Result<Record> read_record(const Descriptor& folder, const std::string& name) {
    return read_json(folder, name).and_then([](const std::string& json) {
        return parse_record(json);
    });
}

std::vector<Record> merge_runs(const Descriptor& live_job) {
    std::vector<Record> runs;
    std::set<std::string> steps_of_run;
    for (StepFile& file : list_step_files(live_job)) {
        auto step = read_record(live_job, file.name());
        if (!step && !file.final) {  // the step may have ended since the listing
            file.final = true;
            step = read_record(live_job, file.name());
        }
        if (!step) continue;

        // No step starts twice in one run.
        if (steps_of_run.contains(file.step)) steps_of_run.clear();
        if (steps_of_run.empty()) {
            runs.push_back(std::move(*step));
        } else {
            merge_into(runs.back(), std::move(*step));
        }
        steps_of_run.insert(file.step);
    }
    return runs;
}

Result<Record> read_live_job(const std::string& dir, std::uint32_t job) {
    const std::string path = layout::live_job_path(dir, job);
    const auto folder = open_file(path, O_RDONLY | O_DIRECTORY);
    if (!folder) return fail(folder.error());
    auto runs = merge_runs(*folder);
    if (runs.empty()) return fail_call("find a checkpoint in", path, ENOENT);
    return std::move(runs.back());
}

Result<std::string> read_ended_job_json(const std::string& dir, std::uint32_t job) {
    return open_file(layout::ended_job_path(dir, job), O_RDONLY | O_DIRECTORY)
        .and_then([](const Descriptor& folder) { return read_json(folder, layout::record); });
}

Result<Record> read_ended_job(const std::string& dir, std::uint32_t job) {
    return read_ended_job_json(dir, job).and_then(
        [](const std::string& json) { return parse_record(json); });
}

std::optional<std::chrono::system_clock::time_point> ended_at(const std::string& dir,
                                                              std::uint32_t job) {
    struct stat status {};
    if (lstat(layout::ended_job_path(dir, job).c_str(), &status) != 0) return std::nullopt;
    return std::chrono::system_clock::time_point(std::chrono::seconds(status.st_mtim.tv_sec) +
                                                 std::chrono::nanoseconds(status.st_mtim.tv_nsec));
}

}  // namespace highwater
