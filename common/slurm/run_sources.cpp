#include "common/slurm/run_sources.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "common/slurm/ranges.hpp"
#include "common/store/state_folder.hpp"

namespace highwater {
namespace {

// A requeued job has a record for each run, and job ids wrap around, so a record belongs to a run
// only if the middle of its steps falls within that run. This is how far outside it falls.
Milliseconds distance_from(const SacctJob& rows, const Record& record) {
    if (record.steps.empty() || record.job.uid != rows.facts.uid) return Milliseconds::max();
    const WallTime first = record.steps.front().started;
    const WallTime last = std::ranges::max_element(record.steps, {}, &StepRecord::updated)->updated;
    const WallTime middle = first + (last - first) / 2;
    return std::max(
        {rows.started.value_or(middle) - middle, middle - (rows.ended.value_or(middle) + 1s), 0ms});
}

// By the clock of any of its nodes.
WallTime earliest_start_of(const SacctJob& rows) {
    return rows.started ? *rows.started - most_clock_skew : WallTime{};
}

std::vector<Record> nodes_of_run(const SacctJob& rows, std::vector<Record> records) {
    std::erase_if(records, [&](const Record& its) { return distance_from(rows, its) > 3s; });
    std::ranges::stable_sort(records, {}, [&](const Record& its) {
        return std::pair(std::string_view(its.job.node), distance_from(rows, its));
    });
    const auto same_node = [](const Record& one, const Record& other) {
        return one.job.node == other.job.node;
    };
    records.erase(std::unique(records.begin(), records.end(), same_node), records.end());
    return records;
}

}  // namespace

bool is_idle_node(const Record& node) {
    return std::ranges::none_of(node.steps, [](const StepRecord& step) {
        return step.id != "extern" || estimate_of(step.usage) > idle_extern_step;
    });
}

void drop_idle_nodes(std::vector<Record>& nodes) {
    std::erase_if(nodes, is_idle_node);
    std::stable_partition(nodes.begin(), nodes.end(),
                          [](const Record& its) { return its.step("batch") != nullptr; });
}

RecordedNodes::RecordedNodes(std::vector<Record> nodes)
    : working(std::move(nodes)), count(working.size()) {
    drop_idle_nodes(working);
}

RunSources::RunSources(const Site& site, const std::optional<std::string>& dir)
    : settings_(settings_here(dir, site)), has_spank_plugin_(site.spank_line || dir) {}

Run RunSources::best(const SacctJob& rows, RecordedNodes* history) const {
    Run run = run_of(rows);
    const bool exact = run.measured() && run.whole && !run.need_is_upper_bound;
    if (exact || !rows.ended || rows.steps.empty()) return run;

    RecordedNodes nodes(on_this_node(rows));
    const bool from_history = nodes.count == 0;
    if (from_history && history_may_have(rows)) {
        nodes = RecordedNodes(in_history(rows).value_or(std::vector<Record>{}));
    }
    if (nodes.working.empty()) return run;

    Run recorded = run_of(nodes.working, rows);
    recorded.from_history = from_history;
    if (recorded.measured() && (!run.measured() || recorded.measured_nodes >= run.measured_nodes)) {
        run = std::move(recorded);
    }
    if (from_history && history != nullptr) *history = std::move(nodes);
    return run;
}

std::vector<Record> RunSources::on_this_node(const SacctJob& rows) const {
    if (!has_spank_plugin_ || rows.nodes > 1) return {};
    if (!ended_here_) ended_here_ = ended_jobs(settings_.dir);
    if (*ended_here_ && !std::ranges::binary_search(**ended_here_, rows.facts.id)) return {};

    auto record = read_ended_job(settings_.dir, rows.facts.id);
    if (!record || record->job.node != rows.node_list) return {};
    return nodes_of_run(rows, {std::move(*record)});
}

bool RunSources::may_read_history_of(uid_t owner) const {
    return viewer_ == owner || (viewer_ == 0 && trusts_others_history_);
}

bool RunSources::history_may_have(const SacctJob& rows) const {
    const uid_t owner = rows.facts.uid;
    if (settings_.history.empty() || !may_read_history_of(owner)) return false;
    const HistoryDays& days =
        history_days_.try_emplace(owner, settings_.history, owner).first->second;
    return days.may_have(earliest_start_of(rows), *rows.ended);
}

Result<std::vector<Record>> RunSources::in_history(const SacctJob& rows) const {
    const std::string job = rows.facts.id_text();
    const uid_t owner = rows.facts.uid;
    if (settings_.history.empty()) return fail(not_in_history("", job));

    // A short job's steps can reach slurmdbd before its start does, and get a row with no owner.
    if (owner == 0 && rows.facts.name == "allocation") {
        return fail(Error{
            fmt::format("accounting has yet to hear whose job {} is; ask again in a few seconds",
                        job),
            EAGAIN});
    }
    if (!may_read_history_of(owner)) {
        return fail(Error{fmt::format("job {} is another user's, and its history is private; ask "
                                      "its owner, or try 'highwater show --from=accounting'",
                                      job),
                          EPERM});
    }
    const HistoryQuery query{
        owner, expand_ranges(rows.node_list, rows.nodes).value_or(std::vector<std::string>{}),
        earliest_start_of(rows), rows.ended};
    RecordSearch search{rows.facts.id};
    if (const auto read = search_history(settings_.history, query, search); !read) {
        search.note(read.error());
    }
    auto nodes = nodes_of_run(rows, std::move(search.records));
    if (!nodes.empty()) return nodes;
    if (search.trouble) return fail(search.trouble->message + "; check the history= folder");
    return fail(not_in_history(settings_.history, job));
}

Error not_in_history(const std::string& history, std::string_view job) {
    if (history.empty())
        return {"this site keeps no history; ask its admins to set history=", ESRCH};
    return {fmt::format("job {} has no record in the history, {}; one comes just after a job ends, "
                        "and stays for keep_history=",
                        job, history),
            ESRCH};
}

}  // namespace highwater
