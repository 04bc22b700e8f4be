#include "common/slurm/run_sources.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "common/slurm/ranges.hpp"
#include "common/store/history_reader.hpp"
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

RunSources::RunSources(const Site& site, const std::optional<std::string>& dir)
    : settings_(settings_here(dir, site)), has_spank_plugin_(site.spank_line || dir) {}

Run RunSources::best(const SacctJob& rows) const {
    Run accounted = run_of(rows);
    const bool exact = accounted.measured() && accounted.whole && !accounted.need_is_upper_bound;
    if (exact || !rows.ended || rows.steps.empty()) return accounted;

    std::vector<Record> nodes = on_this_node(rows);
    const bool from_history = nodes.empty();
    if (from_history && !settings_.history.empty()) {
        nodes = in_history(rows).value_or(std::vector<Record>{});
    }
    drop_idle_nodes(nodes);
    if (nodes.empty()) return accounted;

    Run recorded = run_of(nodes, rows);
    recorded.from_history = from_history;
    const bool better =
        recorded.measured() &&
        (!accounted.measured() || recorded.measured_nodes >= accounted.measured_nodes);
    return better ? recorded : accounted;
}

std::vector<Record> RunSources::on_this_node(const SacctJob& rows) const {
    if (!has_spank_plugin_ || rows.nodes > 1) return {};
    auto record = read_ended_job(settings_.dir, rows.facts.id);
    if (!record || record->job.node != rows.node_list) return {};
    return nodes_of_run(rows, {std::move(*record)});
}

Result<std::vector<Record>> RunSources::in_history(const SacctJob& rows) const {
    const std::string job = rows.facts.id_text();
    const uid_t owner = rows.facts.uid;
    if (settings_.history.empty()) return fail(not_in_history("", job));
    if (geteuid() != owner && (geteuid() != 0 || !trusts_others_history_)) {
        return fail(Error{fmt::format("job {} is another user's, and its history is private; ask "
                                      "its owner, or try 'highwater show --from=accounting'",
                                      job),
                          EPERM});
    }
    const HistoryQuery query{
        owner, expand_ranges(rows.node_list, rows.nodes).value_or(std::vector<std::string>{}),
        rows.started.value_or(WallTime{} + most_clock_skew) - most_clock_skew, rows.ended};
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
