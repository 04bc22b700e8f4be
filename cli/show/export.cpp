#include "cli/show/export.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/advice/advice.hpp"
#include "common/record/json.hpp"
#include "common/render/format.hpp"

namespace highwater::cli {
namespace {

using Json = nlohmann::ordered_json;

Json bytes_or_null(const std::optional<Bytes>& size) { return size ? Json(size->count) : Json(); }

// Every key is present whatever the origin, for the sake of scripts under `set -u`.
Json document(const Record& record, std::string_view origin, bool running) {
    Json json = Json::parse(to_json(record));
    json["origin"] = origin;
    json["running"] = running;
    json["need_is_upper_bound"] = false;
    for (const char* key : {"step", "state", "node_list", "gatherer", "out_of_memory"}) {
        json[key] = nullptr;
    }
    return json;
}

void narrow_to_step(Json& json, std::ptrdiff_t index) {
    const Json step = json["steps"][static_cast<std::size_t>(index)];
    for (const auto& item : step.items()) {
        if (json.contains(item.key())) json[item.key()] = item.value();
    }
    json["steps"] = Json::array({step});
}

std::string env_value(const Json& value) {
    if (value.is_null()) return "";
    return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string env_list(const Json& objects, const char* key) {
    std::string list;
    for (const Json& object : objects) list += (list.empty() ? "" : " ") + env_value(object[key]);
    return list;
}

std::string as_env(Json json) {
    json["oom_victims"] = env_list(json["oom_victims"], "name");
    json["steps"] = env_list(json["steps"], "step");
    for (const char* nested : {"cpu", "peak", "latest", "timeline", "memory_stat"}) {
        json.erase(nested);
    }
    std::string text;
    for (const auto& item : json.items()) {
        if (item.value().is_structured()) continue;
        std::string name = item.key();
        for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
        text += fmt::format("HIGHWATER_{}={}\n", name, shell_word(env_value(item.value())));
    }
    return text;
}

std::string written(const Json& json, Notation notation) {
    return notation == Notation::env ? as_env(json) : json.dump(-1, ' ', true) + "\n";
}

// Accounting has a step's need on a node exactly only if the step had one task there.
StepRecord step_record(const AccountedStep& step) {
    const StepFigures& figures = step.figures;
    StepRecord record;
    record.id = step.id;
    record.started = step.started.value_or(WallTime{});
    record.updated = step.ended.value_or(wall_now());
    record.partial = step.running();
    record.usage.limit = step.memory_per_node();
    if (const auto bound = node_bound(step)) {
        const Bytes need = std::clamp(figures.node.value_or(*bound), *figures.task, *bound);
        record.usage.need = Need{need, std::min(need, figures.low.value_or(*figures.task)), {}};
    }
    if (step.tasks <= step.nodes) {
        if (record.usage.need) record.usage.need->high = figures.high;
        record.usage.charged_peak = figures.charged;
        record.usage.pss_peak = figures.pss;
    }
    return record;
}

Record job_record(const AccountedJob& job, const Assessment& assessment) {
    Record record;
    record.job = job.facts;
    if (!assessment.fullest_node.empty()) record.job.node = assessment.fullest_node;
    record.usage.limit = job.memory_per_node();
    Bytes low;
    for (const AccountedStep& step : job.steps) {
        const auto& need = record.steps.emplace_back(step_record(step)).usage.need;
        if (need) low = std::max(low, need->low);
    }
    if (assessment.need) record.usage.need = Need{*assessment.need, low, std::nullopt};
    return record;
}

}  // namespace

std::string exported(const FoundRecord& found, std::string_view origin, const StepRecord* step,
                     Notation notation) {
    const Record& record = found.record;
    Json json = document(record, origin, found.live);
    if (step != nullptr) narrow_to_step(json, step - record.steps.data());
    const auto& kills = (step != nullptr ? step->usage : record.usage).oom_kills;
    if (kills) json["out_of_memory"] = *kills > 0;
    return written(json, notation);
}

std::string exported(const AccountedJob& job, const AccountedStep* step,
                     const Assessment& assessment, unsigned headroom_percent, Notation notation) {
    Json json = document(job_record(job, assessment), "accounting", assessment.running);
    json["state"] = job.state;
    json["node_list"] = job.facts.node;
    json["gatherer"] = name_of(assessment.gatherer);
    json["out_of_memory"] = assessment.out_of_memory;
    json["need_is_upper_bound"] = assessment.upper_bound;
    json["headroom_percent"] = headroom_percent;
    if (assessment.mem) {
        json["suggested_mem_mib"] = assessment.mem->count / mib(1).count;
        json["suggestion_is_minimum"] = assessment.mem_is_minimum;
    }
    for (std::size_t index = 0; index < job.steps.size(); ++index) {
        const AccountedStep& each = job.steps[index];
        Json& its = json["steps"][index];
        its["state"] = each.state;
        its["out_of_memory"] = each.out_of_memory();
        its["need_is_upper_bound"] = each.tasks > each.nodes;
        its["task_count"] = each.tasks;
        its["largest_task_bytes"] = bytes_or_null(each.figures.task);
    }
    if (step != nullptr) narrow_to_step(json, step - job.steps.data());
    return written(json, notation);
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
