#include "cli/jobs/whole_job.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "common/slurm/ranges.hpp"
#include "common/store/history_reader.hpp"
#include "common/store/layout.hpp"

namespace highwater::cli {
namespace {

// MUNGE refuses a node whose clock is further from the controller's.
constexpr Milliseconds most_clock_skew = 5min;

RecordSearch search_for(const JobId& id) {
    // The components of a heterogeneous job have consecutive ids.
    return {id.number + id.het_offset.value_or(0), id.array_task};
}

WallTime start_of(const Record& node) {
    return node.steps.empty() ? WallTime{} : node.steps.front().started;
}

// As in accounting, an extern step counts only if it has adopted processes.
bool was_measured(const Record& node) {
    return std::ranges::any_of(node.steps, [](const StepRecord& step) {
        return step.id != "extern" || estimate_of(step.usage) > mib(16);
    });
}

// Of each node, the last record that belongs to the run that began last.
std::map<std::string, Record> latest_run(std::vector<Record> records) {
    std::ranges::stable_sort(records, {}, start_of);
    std::optional<JobFacts> script;
    WallTime since;
    for (const Record& record : records) {
        if (record.step("batch") == nullptr) continue;
        script = record.job;
        since = start_of(record) - most_clock_skew;
    }
    // Only the batch step has its array task from Slurm, so it says which job has that name.
    if (script) std::erase_if(records, [&](const Record& its) { return its.job.id != script->id; });

    const JobFacts last = records.back().job;
    std::map<std::string, Record> nodes;
    for (Record& record : records) {
        const JobFacts& job = record.job;
        const bool other_run =
            (job.restart_count && last.restart_count && job.restart_count != last.restart_count) ||
            (!record.steps.empty() && start_of(record) < since);
        if (job.id == last.id && job.uid == last.uid && !other_run) {
            const std::string name = job.node;
            nodes[name] = std::move(record);
        }
    }
    return nodes;
}

// The nodes do not all know which job they served as well as `known` does.
void share_facts(JobRecord& job, const JobFacts& known, std::uint32_t node_count) {
    for (Record& node : job.nodes) {
        JobFacts& facts = node.job;
        facts.node_count = node_count;
        facts.name = known.name;
        facts.array_id = known.array_id;
        facts.array_task = known.array_task;
        facts.het_leader = known.het_leader;
        facts.het_offset = known.het_offset;
    }
}

// Accounting's row says how the run ended. What it says of its own figures does not apply.
JobAccount account_beside(const JobRecord& job, JobAccount account) {
    account.gatherer = Gatherer::highwater;
    account.measured_nodes = static_cast<std::uint32_t>(job.nodes.size());
    account.need_is_upper_bound = account.may_be_cache = account.between_polls = false;
    return account;
}

std::optional<WholeJob> join_nodes(std::vector<Record> records, std::vector<JobRecord> runs) {
    if (records.empty()) return std::nullopt;
    auto by_node = latest_run(std::move(records));
    const auto recorded = static_cast<std::uint32_t>(by_node.size());
    std::uint32_t node_count = runs.empty() ? recorded : runs.back().account->nodes;

    WholeJob whole;
    JobRecord& job = whole.job;
    for (auto& [name, node] : by_node) {
        if (runs.empty()) keep_larger(node_count, node.job.node_count.value_or(1));
        if (was_measured(node)) job.nodes.push_back(std::move(node));
    }
    if (job.nodes.empty()) return std::nullopt;
    std::stable_partition(job.nodes.begin(), job.nodes.end(),
                          [](const Record& node) { return node.step("batch") != nullptr; });
    JobFacts known = runs.empty() ? job.facts() : runs.back().facts();
    if (job.facts().name) known.name = job.facts().name;
    share_facts(job, known, node_count);
    whole.unrecorded = rise(recorded, node_count);

    // Accounting may not yet have heard that the run has ended.
    if (runs.empty() || runs.back().running) {
        whole.advice = advise(job);
    } else {
        job.account = account_beside(job, *runs.back().account);
        runs.back() = job;
        whole.advice = advise_on_runs(runs);
        whole.earlier_runs = earlier_runs_text(runs);
    }
    return whole;
}

// A requeued job's earlier runs began before the middle of the pause that followed them.
Whereabouts whereabouts_of(const std::vector<JobRecord>& runs) {
    const JobAccount& last = *runs.back().account;
    const WallTime start = last.started.value_or(WallTime{} + most_clock_skew);
    Whereabouts where{runs.back().facts().uid, {}, start - most_clock_skew};
    if (auto nodes = expand_ranges(last.node_list, last.nodes)) where.nodes = std::move(*nodes);
    if (runs.size() > 1) {
        const WallTime pause = runs[runs.size() - 2].account->ended.value_or(where.since);
        keep_larger(where.since, pause + (start - pause) / 2);
    }
    return where;
}

}  // namespace

Result<WholeJob> find_in_history(const std::string& history, const JobId& id,
                                 const Result<Accounted>& accounted) {
    if (history.empty()) {
        return fail(Error{"this site keeps no history; ask its admins to set history=", ESRCH});
    }
    const Whereabouts where = accounted ? whereabouts_of(accounted->runs) : Whereabouts{geteuid()};
    if (geteuid() != where.owner && geteuid() != 0) {
        return fail(Error{fmt::format("job {} is another user's, and its history is private; ask "
                                      "its owner, or try 'highwater show --from=accounting'",
                                      id.job_text()),
                          EPERM});
    }
    RecordSearch search =
        accounted ? RecordSearch{accounted->runs.back().facts().id} : search_for(id);
    if (const auto read = search_history(history, where, search); !read) search.note(read.error());

    auto whole = join_nodes(std::move(search.records),
                            accounted ? accounted->runs : std::vector<JobRecord>{});
    if (whole) {
        whole->path = history;
        return std::move(*whole);
    }
    if (search.trouble) return fail(search.trouble->message + "; check the history= folder");
    return fail(Error{fmt::format("job {} has no record in the history, {}; one comes just after a "
                                  "job ends, and stays for keep_history=",
                                  id.job_text(), history),
                      ESRCH});
}

Result<WholeJob> find_in_archive(const std::string& path, const JobId& id) {
    std::vector<std::string> files{path};
    if (const auto names = list_folder(path)) {
        files.clear();
        for (const std::string& name : *names) {
            if (name.find(".json") != std::string::npos) files.push_back(layout::path(path, name));
        }
    }
    RecordSearch search = search_for(id);
    for (const std::string& name : files) {
        if (const auto file = open_file(name)) {
            search.read(*file, name);
        } else {
            search.note(file.error());
        }
    }
    std::erase_if(search.records,
                  [&](const Record& record) { return id.het_offset && !id.names(record.job); });
    if (auto whole = join_nodes(std::move(search.records), {})) {
        whole->path = path;
        return std::move(*whole);
    }
    return fail(
        fmt::format("{}; --from takes node, history, accounting, or uncompressed UTF-8 with a "
                    "record on each line",
                    search.trouble ? search.trouble->message
                                   : fmt::format("{} has no step of job {}", path, id.job_text())));
}

}  // namespace highwater::cli
