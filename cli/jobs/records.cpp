#include "cli/jobs/records.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/jobs/running.hpp"
#include "cli/shell/json.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/record/json.hpp"
#include "common/store/record_lines.hpp"
#include "common/store/state_folder.hpp"

namespace highwater::cli {
namespace {

using Found = std::optional<FoundRecord>;

Error unusable(const std::string& path, const Error& error, std::string_view cure) {
    if (error.code == EACCES) {
        return {fmt::format("you have no permission to read {}; ask its owner or root, or {}", path,
                            cure),
                EACCES};
    }
    if (error.code == ENOTSUP) {
        return {fmt::format("cannot use {}, as {}; upgrade Highwater here", path, error.message)};
    }
    const std::string cause =
        error.code == 0 ? error.message : lower_case(std::generic_category().message(error.code));
    return {fmt::format("cannot use {}: {}; {}", path, cause, cure)};
}

// A requeued job's live folder is newer than the record of its earlier run.
Result<Found> find_by_number(const std::string& dir, std::uint32_t job) {
    for (const bool live : {true, false}) {
        const std::string path =
            live ? layout::live_job_path(dir, job) : layout::record_path(dir, job);
        auto record = live ? read_live_job(dir, job) : read_ended_job(dir, job);
        if (record) {
            if (live) bring_up_to_date(*record);
            return FoundRecord{std::move(*record), path, live};
        }
        if (record.error().code != ENOENT) {
            return fail(unusable(path, record.error(), "try 'highwater show --from=accounting'"));
        }
        if (live && exists(path)) break;
    }
    return std::nullopt;
}

// An array's tasks get their own ids as they start, so none is below the array's. Searching the
// text first spares parsing a day's worth of records.
std::vector<std::uint32_t> array_candidates(const std::string& dir, const JobId& id) {
    const std::vector<std::uint32_t> none;
    const std::string task = fmt::format("\"array_task_id\":{},", *id.array_task);
    std::vector<std::uint32_t> jobs = live_jobs(dir).value_or(none);
    for (const std::uint32_t job : ended_jobs(dir).value_or(none)) {
        if (job < id.number) continue;
        const auto text = read_ended_job_json(dir, job);
        if (text && text->find(task) != std::string::npos) jobs.push_back(job);
    }
    return jobs;
}

// Only a batch step learns its array task from Slurm. In any other record the name came through the
// job's environment, so nobody but its owner takes it on trust.
bool is_array_task(const Record& record, const JobId& id) {
    if (record.job.uid == geteuid()) return true;
    if (std::ranges::count(record.steps, "batch", &StepRecord::id) > 0) return true;
    const auto ids =
        output_lines({{"sacct", "--allusers", "--allocations", "--noheader", "--parsable2",
                       "--format=JobID,JobIDRaw", "--jobs=" + id.job_text()},
                      10s});
    return ids && std::ranges::count(*ids, fmt::format("{}|{}", id.job_text(), record.job.id)) > 0;
}

bool holds_many_records(const std::string& path) {
    const auto file = open_file(path, O_RDONLY | O_NONBLOCK);
    int lines = 0;
    int records = 0;
    const auto count = [&](std::string_view line) {
        if (job_on_line(line)) ++records;
        return ++lines < 10;
    };
    return file && read_lines(*file, path, count) && records > 1;
}

json::Value key_of(const json::Value& object, const char* key) {
    return object.contains(key) ? object.at(key) : json::Value();
}

// From the keys that `show` adds to those of a record.
void restore_resources(Run& run, const json::Value& saved) {
    const auto number = [&]<class T>(const char* key, T most) {
        const json::Value value = key_of(saved, key);
        const bool sound = value.is_number() && value >= 0 && value <= most;
        return sound ? std::optional(value.get<T>()) : std::nullopt;
    };
    constexpr std::uint32_t most_count = std::numeric_limits<std::uint32_t>::max();
    if (const auto elapsed = number("elapsed_seconds", most_count))
        run.allocation.elapsed = 1s * *elapsed;
    if (const auto seconds = number("cpu_seconds", 1e12)) {
        run.cpu = {std::chrono::round<Microseconds>(1s * *seconds), run.allocation.elapsed,
                   number("cpu_count", most_count), run.allocation.nodes};
    }
    RunGpus& gpus = run.gpus;
    gpus.given = number("gpu_count", most_count).value_or(0);
    gpus.unused = number("gpu_unused_count", most_count);
    gpus.whole = gpus.unused.has_value();
    if (const auto peak = number("gpu_peak_bytes", gib(1U << 30U).count)) gpus.peak = Bytes{*peak};
    gpus.polled = key_of(saved, "gpu_peak_is_polled") == true;
    gpus.is_host_memory = key_of(saved, "gpu_is_host_memory") == true;
}

// A record has no keys for a stock plugin's figures, or for a kill of which only Slurm knows.
std::optional<Run> accounted_run(Record record, const std::string& text) {
    const auto saved = json::Value::parse(text, nullptr, false);
    if (key_of(saved, "origin") != "accounting") return std::nullopt;

    for (const json::Value& saved_step : key_of(saved, "steps")) {
        if (key_of(saved_step, "out_of_memory") != true) continue;
        for (StepRecord& step : record.steps) {
            if (key_of(saved_step, "step") == step.id) step.usage.oom_kills = 1;
        }
    }
    Run run = run_of(record);
    const json::Value state = key_of(saved, "state");
    if (state.is_string()) run.allocation.state = state.get<std::string>();
    run.sum_up_steps();

    const json::Value gatherer = key_of(saved, "gatherer");
    if (run.need && gatherer != "highwater") {
        run.measurer = gatherer == "highwater-pss" ? Measurer::pss : Measurer::stock_plugin;
    }
    run.need_is_upper_bound = key_of(saved, "need_is_upper_bound") == true;
    restore_resources(run, saved);
    return run;
}

}  // namespace

Result<Target> target_of(const std::optional<std::string>& job) {
    const auto text = job ? job : environment("SLURM_JOB_ID");
    if (!text) return fail("no job was named and SLURM_JOB_ID is not set; give a job's id");
    if (auto id = JobId::parse(*text)) return Target{std::move(id), {}};
    if (exists(*text) || errno == EACCES) return Target{std::nullopt, *text};
    return fail(fmt::format(
        "'{}' is neither a job id nor a file; give an id such as 123, 123.0, 123_4 or 123+1",
        *text));
}

Result<FoundRecord> read_record_file(const std::string& path) {
    const auto text = read_file(path, largest_record);
    const auto record = text.and_then([](const std::string& json) { return parse_record(json); });
    if (record) return FoundRecord{*record, path, false, accounted_run(*record, *text)};
    if (holds_many_records(path)) {
        return fail(
            fmt::format("{0} holds many records; use 'highwater show JOB --from={0}'", path));
    }
    return fail(unusable(path, record.error(), "give the job's id instead"));
}

Result<Found> find_on_node(const std::string& dir, const JobId& id) {
    if (id.array_task) {
        for (const std::uint32_t job : array_candidates(dir, id)) {
            auto found = find_by_number(dir, job);
            if (found && *found && id.names((*found)->record.job) &&
                is_array_task((*found)->record, id))
                return found;
        }
        return std::nullopt;
    }
    // The components of a heterogeneous job have consecutive ids.
    auto found = find_by_number(dir, id.number + id.het_offset.value_or(0));
    if (found && *found && !id.names((*found)->record.job)) return std::nullopt;
    return found;
}

Result<const RunStep*> find_step(const Run& run, const std::string& name) {
    if (name.empty()) return nullptr;
    if (const RunStep* step = run.step(name)) return step;
    return fail(fmt::format("job {} has no step {} on {}; leave the step out to list them",
                            run.job.id_text(), name, run.allocation.node_list));
}

}  // namespace highwater::cli
