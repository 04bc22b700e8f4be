#include "cli/jobs/archived.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "common/slurm/run_sources.hpp"
#include "common/store/history_reader.hpp"
#include "common/store/layout.hpp"

namespace highwater::cli {
namespace {

RecordSearch search_for(const JobId& id) {
    // The components of a heterogeneous job have consecutive ids.
    return {id.number + id.het_offset.value_or(0), id.array_task};
}

WallTime start_of(const Record& node) {
    return node.steps.empty() ? WallTime{} : node.steps.front().started;
}

// Of each node, the last record that belongs to the run that began last. None if no node of that
// run was measured.
std::vector<Record> latest_run(std::vector<Record> records) {
    if (records.empty()) return {};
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
    std::map<std::string, Record> by_node;
    for (Record& record : records) {
        const JobFacts& job = record.job;
        const bool other_run =
            (job.restart_count && last.restart_count && job.restart_count != last.restart_count) ||
            (!record.steps.empty() && start_of(record) < since);
        if (job.id == last.id && job.uid == last.uid && !other_run) {
            const std::string name = job.node;
            by_node[name] = std::move(record);
        }
    }
    std::vector<Record> nodes;
    nodes.reserve(by_node.size());
    for (auto& [name, record] : by_node) nodes.push_back(std::move(record));
    if (std::ranges::all_of(nodes, is_idle_node)) nodes.clear();
    return nodes;
}

}  // namespace

Result<std::vector<Record>> find_in_archive(const std::string& path, const JobId& id) {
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
    if (auto nodes = latest_run(std::move(search.records)); !nodes.empty()) return nodes;
    return fail(
        fmt::format("{}; --from takes node, history, accounting, or uncompressed UTF-8 with a "
                    "record on each line",
                    search.trouble ? search.trouble->message
                                   : fmt::format("{} has no step of job {}", path, id.job_text())));
}

Result<std::vector<Record>> find_in_own_history(const std::string& history, const JobId& id) {
    RecordSearch search = search_for(id);
    if (!history.empty()) {
        if (const auto read = search_history(history, {geteuid()}, search); !read) {
            search.note(read.error());
        }
    }
    if (auto nodes = latest_run(std::move(search.records)); !nodes.empty()) return nodes;
    if (search.trouble) return fail(search.trouble->message + "; check the history= folder");
    return fail(not_in_history(history, id.job_text()));
}

}  // namespace highwater::cli
