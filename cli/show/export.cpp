#include "cli/show/export.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "cli/jobs/node_spread.hpp"
#include "cli/shell/json.hpp"
#include "common/advice/suggestion.hpp"
#include "common/record/json.hpp"
#include "common/render/format.hpp"

namespace highwater::cli {
namespace {

using json::or_null;
using json::Value;

// The keys of a record, filled in as far as accounting goes.
Record keys_from_accounting(const FoundJob& job) {
    const Run& run = job.run;
    const auto limit_of = [&](const std::optional<Bytes>& request) {
        const double share = run.allowed_ram_percent.value_or(100) / 100.0;
        return request ? std::optional(scaled(*request, share)) : std::nullopt;
    };
    Record record;
    record.job = run.job;
    record.footprint = run.footprint;
    record.usage.need = run.need;
    record.usage.limit = limit_of(run.job.requested);
    record.usage.address_space = run.address_space;
    record.usage.heap_follows_limit = run.heap_follows_limit;
    if (run.measurer == Measurer::probe) record.usage.measured_by = MeasuredBy::probe;
    for (const SacctStep& row : job.rows->steps) {
        const RunStep* facts = run.step(row.id);
        if (facts == nullptr) continue;
        StepRecord& step = record.steps.emplace_back();
        step.id = row.id;
        step.name = facts->name;
        step.started = facts->started;
        step.updated = row.ended.value_or(wall_now());
        step.partial = !facts->whole;
        step.ending = facts->ending;
        step.request = {facts->share, facts->own_option, job.rows->made_by_srun};
        step.usage.need = facts->need;
        step.usage.limit = limit_of(facts->share);
        step.usage.address_space = facts->address_space;
        if (!run.gpus.polled) step.gpu_peak = facts->gpu_peak;
        step.usage.mapped_files = row.figures.cells.mapped_files;
        keep_larger(record.usage.mapped_files, step.usage.mapped_files);
        if (facts->need_is_upper_bound) continue;
        step.usage.charged_peak = row.figures.charged;
        step.usage.pss_peak = row.figures.pss;
    }
    return record;
}

// The record of the node that needed the most, with the kills on all the nodes.
Record keys_from_nodes(const FoundJob& job, const NodeSpread& spread) {
    Record record = *spread.largest;
    if (job.origin == Origin::history || job.nodes.size() > 1) {
        // Only the batch step and accounting know for sure which job a node served.
        const JobFacts& known = job.run.job;
        record.job.node_count = job.run.allocation.nodes;
        record.job.name = job.nodes.front().job.name ? job.nodes.front().job.name : known.name;
        record.job.array_id = known.array_id;
        record.job.array_task = known.array_task;
        record.job.het_leader = known.het_leader;
        record.job.het_offset = known.het_offset;
    }
    auto& victims = record.usage.oom_victims;
    for (const Record& node : job.nodes) {
        if (&node == spread.largest) continue;
        record.usage.oom_kills = sum_of_known(record.usage.oom_kills, node.usage.oom_kills);
        victims.insert(victims.end(), node.usage.oom_victims.begin(), node.usage.oom_victims.end());
    }
    victims.resize(std::min(victims.size(), most_victims));
    return record;
}

Suggestion suggestion_for(const FoundJob& job) {
    if (job.origin == Origin::node) return suggestion_for_node(job.run, job.policy);
    return job.rows || job.run.measured_nodes >= job.run.allocation.nodes
               ? suggestion_of(job.advice)
               : Suggestion{};
}

Value node_summaries(const std::vector<Record>& nodes) {
    Value list = Value::array();
    for (const Record& node : nodes) {
        Record brief;
        brief.job = node.job;
        brief.peak_step = node.peak_step;
        brief.usage = node.usage;
        brief.usage.timeline.clear();
        brief.gpus = node.gpus;
        for (GpuUse& gpu : brief.gpus) gpu.timeline.clear();
        const Value all = Value::parse(to_json(brief));
        Value& summary = list.emplace_back();
        for (const char* key :
             {"node", "need_bytes", "need_low_bytes", "need_high_bytes", "requested_bytes",
              "peak_process", "peak_step", "oom_kills", "oom_victims", "gpus"}) {
            summary[key] = all.at(key);
        }
    }
    return list;
}

const SacctStep* row_of(const FoundJob& job, const std::string& step) {
    if (!job.rows) return nullptr;
    const auto found = std::ranges::find(job.rows->steps, step, &SacctStep::id);
    return found != job.rows->steps.end() ? &*found : nullptr;
}

void add_accounted_keys(Value& object, const FoundJob& job) {
    for (Value& step : object["steps"]) {
        const RunStep& facts = *job.run.step(step["step"].get<std::string>());
        step["state"] = row_of(job, facts.id)->state;
        step["out_of_memory"] = facts.kills.any();
        step["need_is_upper_bound"] = facts.need_is_upper_bound;
        step["task_count"] = facts.tasks;
        step["largest_task_bytes"] = or_null(facts.largest_task);
    }
    constexpr std::array gatherers{"unknown", "stock", "highwater-pss", "highwater", "highwater"};
    object["gatherer"] = gatherers.at(static_cast<std::size_t>(job.run.measurer));
}

// Times are in whole seconds, as in Slurm, so that a shell can reckon with them.
void add_cpu_and_time_keys(Value& object, const Run& run, const RunStep* step) {
    const auto whole_seconds = [](const std::optional<Microseconds>& time) {
        return time ? Value(std::chrono::round<std::chrono::seconds>(*time).count()) : Value();
    };
    const auto& cpu = step != nullptr ? step->cpu : run.cpu;
    std::optional<Microseconds> elapsed;
    if (step != nullptr && cpu) elapsed = cpu->elapsed;
    if (step == nullptr && run.allocation.started) elapsed = run.allocation.elapsed;

    const auto efficiency = cpu ? cpu->efficiency() : std::nullopt;
    object["cpu_count"] = cpu ? or_null(cpu->cpus) : Value();
    object["cpu_seconds"] = cpu ? Value(in_seconds(cpu->time)) : Value();
    object["cpu_efficiency"] = efficiency ? Value(std::min(*efficiency, 1.0)) : Value();
    object["elapsed_seconds"] = whole_seconds(elapsed);
    object["time_limit_seconds"] = whole_seconds(run.job.time_limit);
}

// These cover all the job's nodes, and accounting has them too. `gpus` is one node's record.
void add_gpu_keys(Value& object, const FoundJob& job, const RunStep* step) {
    const RunGpus gpus = job.gpus();
    const auto busy = gpus.polled ? std::nullopt : gpus.busy_share(job.run.allocation.elapsed);
    object["gpu_count"] = gpus.given > 0 ? Value(gpus.given) : Value();
    object["gpu_unused_count"] = or_null(gpus.unused);
    object["gpu_peak_bytes"] = or_null(step != nullptr ? step->gpu_peak : gpus.peak);
    object["gpu_peak_is_polled"] = gpus.peak ? Value(gpus.polled) : Value();
    object["gpu_utilization_percent"] = busy ? Value(std::lround(100 * *busy)) : Value();
    object["gpu_is_host_memory"] = gpus.is_host_memory;
}

// Every key is present whatever the origin, for the sake of scripts under `set -u`.
Value job_object(const FoundJob& job, const RunStep* step) {
    const Run& run = job.run;
    const auto spread = NodeSpread::of(job.nodes, step != nullptr ? step->id : "");
    Record record = spread ? keys_from_nodes(job, *spread) : keys_from_accounting(job);
    if (const StepRecord* its = step != nullptr ? record.step(step->id) : nullptr) {
        record.usage = its->usage;
        record.steps = {StepRecord(*its)};
    }
    if (record.policy.headroom_percent != job.policy.headroom_percent) record.least_request.reset();
    record.policy = job.policy;
    Value object = Value::parse(to_json(record, suggestion_for(job)));

    constexpr std::array origins{"node", "file", "history", "accounting"};
    const SacctStep* row = step != nullptr ? row_of(job, step->id) : nullptr;
    const bool kills_are_known = job.rows || record.usage.oom_kills;
    object["origin"] = origins.at(static_cast<std::size_t>(job.origin));
    object["running"] = run.ending == RunEnding::running;
    object["need_is_upper_bound"] =
        !spread && (step != nullptr ? step->need_is_upper_bound : run.need_is_upper_bound);
    object["step"] = step != nullptr ? Value(step->id) : Value();
    object["state"] = or_null(row != nullptr ? row->state : run.allocation.state);
    object["node_list"] = job.rows ? Value(run.allocation.node_list) : Value();
    object["gatherer"] = nullptr;
    object["out_of_memory"] =
        kills_are_known ? Value((step != nullptr ? step->kills : run.kills).any()) : Value();
    object["fullest_node"] =
        run.fullest && !run.fullest->node.empty() ? run.fullest->node : run.job.node;
    object["imbalance"] = or_null(spread ? spread->imbalance() : std::nullopt);
    add_cpu_and_time_keys(object, run, step);
    add_gpu_keys(object, job, step);
    object["nodes"] = node_summaries(job.nodes);
    if (!spread) add_accounted_keys(object, job);
    return object;
}

// The text of one number or string. Of the lists, only the steps and the victims have one: their
// names, with spaces between.
std::optional<std::string> plain_value(const std::string& key, const Value& value) {
    static const std::set<std::string> not_plain{
        "cpu", "footprint", "latest", "least_request", "memory_stat", "peak", "peak_process"};
    if (key == "steps" || key == "oom_victims") {
        std::vector<std::string> names;
        for (const Value& item : value) names.push_back(item[key == "steps" ? "step" : "name"]);
        return joined(names, " ");
    }
    if (value.is_structured() || not_plain.contains(key)) return std::nullopt;
    if (value.is_null()) return "";
    return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

std::string exported(const FoundJob& job, const RunStep* step, Notation notation) {
    const Value object = job_object(job, step);
    if (notation == Notation::json) return json::line(object) + "\n";
    std::string text;
    for (const auto& item : object.items()) {
        std::string name = item.key();
        const auto value = plain_value(name, item.value());
        for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
        if (value) text += fmt::format("HIGHWATER_{}={}\n", name, shell_word(*value));
    }
    return text;
}

std::string shell_word(std::string_view text) {
    constexpr std::string_view harmless = "0123456789abcdefghijklmnopqrstuvwxyz_-.";
    if (!text.empty() && text.find_first_not_of(harmless) == std::string_view::npos) {
        return std::string(text);
    }
    // An unquoted eval $(...) expands wildcards before it reads quotes, and a user can name a
    // file so that its name ends the quotes. So no wildcard is written as itself.
    std::string word = "'";
    for (const char letter : printable(text, Charset::utf8)) {
        const auto byte = static_cast<unsigned char>(letter);
        if (letter == '\'') {
            word += R"('\'')";
        } else if (byte > '~' || letter == '*' || letter == '?' || letter == '[') {
            word += fmt::format(R"sh('"$(printf '\{:o}')"')sh", byte);
        } else {
            word += letter;
        }
    }
    return word + "'";
}

}  // namespace highwater::cli
