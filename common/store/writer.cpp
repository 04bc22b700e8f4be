#include "common/store/writer.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "common/advice/advice.hpp"
#include "common/base/text.hpp"
#include "common/record/json.hpp"
#include "common/store/archive.hpp"
#include "common/store/safe_folder.hpp"
#include "common/store/state_folder.hpp"

namespace highwater {
namespace {

bool has(const Descriptor& folder, const std::string& name) {
    return faccessat(folder.get(), name.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

// Makes way for a new run of a requeued job.
void set_aside(const LockedState& state, std::uint32_t id) {
    const std::string job = layout::job_folder(id);
    if (!has(state.jobs, job)) return;
    std::string name;
    for (unsigned run = 1; name.empty() || has(state.jobs, name); ++run) {
        name = layout::earlier_run_folder(id, run);
    }
    renameat(state.jobs.get(), job.c_str(), state.jobs.get(), name.c_str());
}

// A job can run any number of steps, and their files must not fill the folder.
void fold_ended_steps(const Descriptor& live_job, uid_t owner) {
    auto files = list_step_files(live_job);
    std::erase_if(files, [](const StepFile& file) {
        return !file.final || (file.step != folded_steps && !parse_number(file.step));
    });
    if (files.size() < most_steps) return;

    std::optional<Record> folded;
    for (const StepFile& file : files) {
        auto step = read_record(live_job, file.name());
        if (step && folded) merge_into(*folded, std::move(*step));
        if (step && !folded) folded = std::move(*step);
    }
    const std::string name = StepFile{files[0].started, std::string(folded_steps), true}.name();
    if (!folded || !write_private_file(live_job, name, to_json(*folded), owner)) return;
    for (const StepFile& file : files) {
        if (file.name() != name) unlinkat(live_job.get(), file.name().c_str(), 0);
    }
}

Result<> write_job_files(const Descriptor& folder, const Record& record) {
    const uid_t owner = record.job.uid;
    auto written = write_private_file(folder, layout::record, to_json(record) + "\n", owner);
    if (written && record.memory_stat) {
        written = write_private_file(folder, layout::memory_stat, *record.memory_stat, owner);
    }
    if (written && record.usage.charged_peak) {
        const std::string peak = fmt::format("{}\n", record.usage.charged_peak->count);
        written = write_private_file(folder, layout::peak_v2, peak, owner);
        if (written &&
            linkat(folder.get(), layout::peak_v2, folder.get(), layout::peak_v1, 0) != 0) {
            written = write_private_file(folder, layout::peak_v1, peak, owner);
        }
    }
    return written;
}

Result<> publish(const LockedState& state, const Record& record, bool archive) {
    const std::string job = layout::job_folder(record.job.id);
    remove_folder(state.jobs, layout::draft);
    const auto folder = open_private_folder(state.jobs, layout::draft, record.job.uid);
    if (!folder) return fail(folder.error());

    set_aside(state, record.job.id);
    auto written = write_job_files(*folder, record);
    if (written && renameat(state.jobs.get(), layout::draft, state.jobs.get(), job.c_str()) != 0) {
        written = fail_call("create", layout::path(layout::jobs, job));
    }
    if (!written) remove_folder(state.jobs, layout::draft);
    return written && archive ? add_to_spool(state.root, *folder, record.job.id) : written;
}

// Slurm can run a job's Epilog twice, as when slurmd is restarted in the middle of it.
bool already_closed(const CloseJob& request) {
    const auto record = read_ended_job(request.dir, request.job);
    return record && record->job.uid == request.uid &&
           record->job.restart_count.value_or(0) >= request.restart_count.value_or(0);
}

// A writer that was held up can arrive after the Epilog, and must not pass for a new run.
bool belongs_to_closed_run(const LockedState& state, const std::string& job, const StepFile& file) {
    struct stat status {};
    return fstatat(state.jobs.get(), layout::path(job, layout::record).c_str(), &status, 0) == 0 &&
           file.started < modified_at(status);
}

}  // namespace

Result<LockedState> LockedState::open(const std::string& dir) {
    auto root = open_trusted_folder(dir);
    if (!root) return fail(root.error());
    auto lock = take_lock(*root, layout::lock);
    if (!lock) return fail(lock.error());
    auto live = open_public_folder(*root, layout::live);
    if (!live) return fail(live.error());
    auto jobs = open_public_folder(*root, layout::jobs);
    if (!jobs) return fail(jobs.error());
    return LockedState{std::move(*root), std::move(*lock), std::move(*live), std::move(*jobs)};
}

Result<std::string> save_step(const SaveStep& request) {
    auto file = StepFile::parse(request.file);
    if (!file) return fail("a step's file cannot be named " + request.file);
    const auto state = LockedState::open(request.dir);
    if (!state) return fail(state.error());
    const std::string job = layout::job_folder(request.job);
    if (belongs_to_closed_run(*state, job, *file)) return fail("the job's Epilog has run already");

    set_aside(*state, request.job);
    const auto folder = open_private_folder(state->live, job, request.uid);
    if (!folder) return fail(folder.error());
    if (auto saved = write_private_file(*folder, file->name(), request.record, request.uid);
        !saved) {
        return fail(saved.error());
    }
    if (std::exchange(file->final, false)) {
        unlinkat(folder->get(), file->name().c_str(), 0);
        fold_ended_steps(*folder, request.uid);
    }
    if (!request.want_job) return "";
    const auto runs = merge_runs(*folder);
    return runs.empty() ? "" : to_json(runs.back());
}

Result<> close_job(const CloseJob& request) {
    const auto state = LockedState::open(request.dir);
    if (!state) return fail(state.error());

    const std::string job = layout::job_folder(request.job);
    const auto live_job = open_inside(state->live, job, O_RDONLY | O_DIRECTORY);
    auto runs = live_job ? merge_runs(*live_job) : std::vector<Record>{};
    if (runs.empty()) {
        if (already_closed(request)) return {};
        JobFacts& facts = runs.emplace_back().job;  // no step ran on this node
        facts.id = request.job;
        facts.node = request.node;
        facts.uid = request.uid;
    }
    if (request.restart_count) runs.back().job.restart_count = request.restart_count;

    for (const Record& run : runs) {
        if (auto published = publish(*state, run, !request.archive.empty()); !published) {
            return published;
        }
    }
    remove_folder(state->live, job);
    return {};
}

}  // namespace highwater
