#include "common/store/writer.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "common/record/gpus.hpp"
#include "common/record/json.hpp"
#include "common/store/folding.hpp"
#include "common/store/runs.hpp"
#include "common/store/safe_folder.hpp"
#include "common/store/spool.hpp"
#include "common/store/state_folder.hpp"

namespace highwater {
namespace {

Result<> write_job_files(const Descriptor& folder, const Record& record,
                         RecordText text_of_record) {
    const uid_t owner = record.job.uid;
    auto written = write_private_file(folder, layout::record, text_of_record(record) + "\n", owner);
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
    if (const auto peak = known_peak(record.gpus); written && peak) {
        written =
            write_private_file(folder, layout::gpu_peak, fmt::format("{}\n", peak->count), owner);
    }
    return written;
}

Result<> spool_record(const LockedState& state, const Descriptor& job_folder, const JobFacts& job,
                      const CloseJob& request) {
    const std::string name = layout::spooled_record(job.id, std::chrono::system_clock::now());
    Result<> spooled;
    if (!request.archive.empty()) {
        spooled = add_to_spool(state.root, layout::archive_spool, job_folder, name);
    }
    if (!spooled || request.history.empty()) return spooled;
    return add_to_spool(state.root, layout::history_spool, job_folder,
                        SpooledFor{job.uid, request.gid}.name(name));
}

Result<> publish(const LockedState& state, const Record& record,
                 const std::optional<ClosedMark>& mark, const CloseJob& request,
                 RecordText text_of_record) {
    const std::string job = layout::job_folder(record.job.id);
    remove_folder(state.jobs, layout::draft);
    const auto folder = open_private_folder(state.jobs, layout::draft, record.job.uid);
    if (!folder) return fail(folder.error());

    set_aside_ended_run(state, record.job.id);
    if (mark) mknodat(folder->get(), mark->name().c_str(), S_IFREG | 0444, 0);
    auto written = write_job_files(*folder, record, text_of_record);
    if (written && renameat(state.jobs.get(), layout::draft, state.jobs.get(), job.c_str()) != 0) {
        written = fail_call("create", layout::path(layout::jobs, job));
    }
    if (!written) remove_folder(state.jobs, layout::draft);
    return written ? spool_record(state, *folder, record.job, request) : written;
}

// A writer that was killed between publishing a run and clearing up has left its step files.
std::vector<Record> unpublished_runs(const LockedState& state, std::uint32_t job) {
    std::vector<Record> runs;
    const auto folder = open_inside(state.live, layout::job_folder(job), O_RDONLY | O_DIRECTORY);
    if (!folder) return runs;
    for (const RunFiles& files : list_runs(*folder)) {
        if (belongs_to_ended_run(state, job, files.back().started)) continue;
        if (auto run = merge_run(*folder, files)) runs.push_back(std::move(*run));
    }
    return runs;
}

}  // namespace

Result<std::string> save_step(const SaveStep& request, const StillQueued& still_queued) {
    const auto state = LockedState::open(request.dir, still_queued);
    if (!state) return fail(state.error());

    // A writer that was held up can arrive after the Epilog, and must not pass for a new run.
    StepFile file{BootTime::of(request.started), request.step, request.final};
    if (belongs_to_ended_run(*state, request.job, file.started)) {
        return fail("the job's Epilog has run already");
    }
    set_aside_ended_run(*state, request.job);

    const auto folder =
        open_private_folder(state->live, layout::job_folder(request.job), request.uid);
    if (!folder) return fail(folder.error());
    if (auto saved = write_private_file(*folder, file.name(), request.record, request.uid);
        !saved) {
        return fail(saved.error());
    }
    if (std::exchange(file.final, false)) {
        unlinkat(folder->get(), file.name().c_str(), 0);
        fold_ended_steps(*folder, request.uid);
    }
    if (!request.want_job) return "";
    return read_latest_run(*folder).map([](const Record& run) { return to_json(run); });
}

std::string without_advice(const Record& record) { return to_json(record); }

Result<> close_job(const CloseJob& request, const StillQueued& still_queued,
                   RecordText text_of_record) {
    if (request.only_if_live && !exists(layout::live_job_path(request.dir, request.job))) return {};
    const auto state = LockedState::open(request.dir, still_queued);
    if (!state) return fail(state.error());

    auto runs = unpublished_runs(*state, request.job);
    if (runs.empty() && !is_repeated_epilog(*state, request)) {
        JobFacts& facts = runs.emplace_back().job;  // no step ran on this node
        facts.id = request.job;
        facts.node = request.node;
        facts.uid = request.uid;
    }
    for (Record& run : runs) {
        std::optional<ClosedMark> mark;
        if (&run == &runs.back()) {
            run.job.restart_count = restart_count_of(*state, request, run.job.restart_count);
            if (!request.account.empty()) run.job.account = request.account;
            if (!request.partition.empty()) run.job.partition = request.partition;
            mark = {BootTime::of(request.asked), request.job_start};
        }
        if (auto published = publish(*state, run, mark, request, text_of_record); !published) {
            return published;
        }
    }
    remove_folder(state->live, layout::job_folder(request.job));
    return {};
}

bool a_step_was_saved(const CloseJob& request) {
    return std::ranges::any_of(names_in(layout::live_job_path(request.dir, request.job)),
                               [](const std::string& name) {
                                   const auto file = StepFile::parse(name);
                                   return file && file->final;
                               });
}

}  // namespace highwater
