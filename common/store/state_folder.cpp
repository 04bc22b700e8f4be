#include "common/store/state_folder.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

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

Result<std::string> read_text(const Descriptor& folder, const std::string& name) {
    return open_inside(folder, name, O_RDONLY | O_NONBLOCK).and_then([&](const Descriptor& file) {
        return read_all(file, name, largest_record);
    });
}

std::vector<StepFile> list_step_files(const Descriptor& live_job) {
    std::vector<StepFile> files;
    std::set<std::string> replaced;
    for (const auto& name : names_in(live_job)) {
        auto file = StepFile::parse(name);
        if (!file) continue;
        if (file->step == folded_steps) {
            for (auto& part : replaced_files(live_job, *file)) replaced.insert(std::move(part));
        }
        files.push_back(std::move(*file));
    }
    std::ranges::sort(files, {}, [](const StepFile& file) {
        const BootTime& start = file.started;
        return std::tuple(!start.in_earlier_boot(), start.boot, start.uptime, file.step,
                          !file.final);
    });
    const auto same_step = [](const StepFile& one, const StepFile& other) {
        return one.started == other.started && one.step == other.step;
    };
    files.erase(std::unique(files.begin(), files.end(), same_step), files.end());
    std::erase_if(files, [&](const StepFile& file) { return replaced.contains(file.name()); });
    return files;
}

// Only the batch step has these from Slurm. The others have them from the job's environment.
void take_identity(JobFacts& job, const JobFacts& batch) {
    job.array_id = batch.array_id;
    job.array_task = batch.array_task;
    if (batch.account) job.account = batch.account;
    if (batch.partition) job.partition = batch.partition;
    if (batch.restart_count) job.restart_count = batch.restart_count;
}

}  // namespace

Result<std::vector<std::uint32_t>> live_jobs(const std::string& dir) {
    return jobs_in(layout::path(dir, layout::live));
}

Result<std::vector<std::uint32_t>> ended_jobs(const std::string& dir) {
    return jobs_in(layout::path(dir, layout::jobs));
}

Result<Record> read_record(const Descriptor& folder, const std::string& name) {
    return read_text(folder, name).and_then([](const std::string& json) {
        return parse_record(json);
    });
}

std::vector<std::string> replaced_files(const Descriptor& live_job, const StepFile& folded) {
    const std::string list = read_text(live_job, replaced_list_name(folded)).value_or("");
    const auto names = split(list, '\n');
    return {names.begin(), names.end()};
}

std::vector<RunFiles> list_runs(const Descriptor& live_job) {
    std::vector<RunFiles> runs;
    std::set<std::string> steps_of_run;
    for (StepFile& file : list_step_files(live_job)) {
        // No run outlives a reboot, and no step starts twice in one run.
        const bool after_reboot = !runs.empty() && runs.back().back().started.in_earlier_boot() &&
                                  runs.back().back().started.boot != file.started.boot;
        if (runs.empty() || after_reboot || steps_of_run.contains(file.step)) {
            runs.emplace_back();
            steps_of_run.clear();
        }
        steps_of_run.insert(file.step);
        runs.back().push_back(std::move(file));
    }
    return runs;
}

Result<Record> merge_run(const Descriptor& live_job, const RunFiles& files) {
    std::optional<Record> run;
    std::optional<JobFacts> batch;
    for (StepFile file : files) {
        auto step = read_record(live_job, file.name());
        if (!step && step.error().code == ENOENT && !std::exchange(file.final, true)) {
            step = read_record(live_job, file.name());  // it has ended since the listing
        }
        if (!step && step.error().code == ENOENT) return fail_call("read", file.name(), ESTALE);
        if (!step) continue;
        if (file.step == "batch") batch = step->job;
        if (run) {
            merge_into(*run, std::move(*step));
        } else {
            run = std::move(*step);
        }
    }
    if (!run) return fail_call("find", "a checkpoint", ENOENT);
    if (batch) take_identity(run->job, *batch);
    return std::move(*run);
}

// Files are folded once in dozens of steps, so a second listing nearly always holds.
Result<Record> read_latest_run(const Descriptor& live_job) {
    constexpr int most_listings = 8;
    for (int listing = 1;; ++listing) {
        const auto runs = list_runs(live_job);
        auto run = merge_run(live_job, runs.empty() ? RunFiles{} : runs.back());
        if (run || run.error().code != ESTALE || listing == most_listings) return run;
    }
}

Result<Record> read_live_job(const std::string& dir, std::uint32_t job) {
    return open_file(layout::live_job_path(dir, job), O_RDONLY | O_DIRECTORY)
        .and_then(read_latest_run);
}

Result<std::string> read_ended_job_json(const std::string& dir, std::uint32_t job) {
    return open_file(layout::ended_job_path(dir, job), O_RDONLY | O_DIRECTORY)
        .and_then([](const Descriptor& folder) { return read_text(folder, layout::record); });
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
