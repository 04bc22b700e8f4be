#include "common/store/state_folder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "common/base/text.hpp"
#include "common/record/json.hpp"

namespace highwater {

std::string PieceName::file() const {
    return fmt::format("{}.{}.{}", started.time_since_epoch().count(), step,
                       final ? "json" : "checkpoint");
}

std::optional<PieceName> PieceName::parse(std::string_view file) {
    const auto started = parse_number<std::int64_t>(take_until(file, '.'));
    const auto step = take_until(file, '.');
    if (!started || step.empty() || (file != "json" && file != "checkpoint")) return std::nullopt;
    return PieceName{WallTime(Milliseconds(*started)), std::string(step), file == "json"};
}

std::vector<PieceName> list_pieces(const Descriptor& live_job) {
    std::vector<PieceName> pieces;
    for (const auto& file : names_in(live_job)) {
        if (auto piece = PieceName::parse(file)) pieces.push_back(std::move(*piece));
    }
    std::ranges::sort(pieces, {}, [](const PieceName& piece) {
        return std::tuple(piece.started, piece.step, !piece.final);
    });
    const auto same_step = [](const PieceName& one, const PieceName& other) {
        return one.started == other.started && one.step == other.step;
    };
    pieces.erase(std::unique(pieces.begin(), pieces.end(), same_step), pieces.end());
    return pieces;
}

Result<Record> read_record(const Descriptor& folder, const std::string& name) {
    return open_inside(folder, name, O_RDONLY | O_NONBLOCK)
        .and_then([&](const Descriptor& file) { return read_all(file, name, largest_record); })
        .and_then([](const std::string& json) { return parse_record(json); });
}

std::vector<Record> merge_runs(const Descriptor& live_job) {
    std::vector<Record> runs;
    std::set<std::string> steps_of_run;
    for (PieceName& name : list_pieces(live_job)) {
        auto piece = read_record(live_job, name.file());
        if (!piece && !name.final) {  // the step may have ended since the listing
            name.final = true;
            piece = read_record(live_job, name.file());
        }
        if (!piece) continue;

        // No step starts twice in one run.
        if (steps_of_run.contains(name.step)) steps_of_run.clear();
        if (steps_of_run.empty()) {
            runs.push_back(std::move(*piece));
        } else {
            merge_into(runs.back(), std::move(*piece));
        }
        steps_of_run.insert(name.step);
    }
    return runs;
}

Result<Record> read_live_job(const std::string& dir, std::uint32_t job) {
    const std::string path = fmt::format("{}/live/{}", dir, job);
    const auto folder = open_file(path, O_RDONLY | O_DIRECTORY);
    if (!folder) return fail(folder.error());
    auto runs = merge_runs(*folder);
    if (runs.empty()) return fail_call("find a checkpoint in", path, ENOENT);
    return std::move(runs.back());
}

Result<Record> read_ended_job(const std::string& dir, std::uint32_t job) {
    return open_file(fmt::format("{}/jobs/{}", dir, job), O_RDONLY | O_DIRECTORY)
        .and_then([](const Descriptor& folder) { return read_record(folder, "record.json"); });
}

}  // namespace highwater
