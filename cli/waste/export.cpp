#include "cli/waste/export.hpp"

#include <algorithm>
#include <span>

#include "cli/shell/calendar.hpp"
#include "cli/shell/json.hpp"
#include "common/advice/suggestion.hpp"
#include "common/render/format.hpp"

namespace highwater::waste {
namespace {

using cli::json::line;
using cli::json::or_null;
using cli::json::Value;

std::span<const Group> first_groups(const Summary& summary, std::size_t most) {
    return std::span(summary.groups).first(std::min(most, summary.groups.size()));
}

Value with_waste(Value object, const Waste& waste) {
    const bool known = waste.measured_jobs > 0 || waste.jobs == 0;
    const auto if_known = [&](double amount) { return known ? Value(amount) : Value(); };
    object["jobs"] = waste.jobs;
    object["requested_gib_hours"] = if_known(waste.requested);
    object["needed_gib_hours"] = if_known(waste.needed);
    object["wasted_gib_hours"] = if_known(waste.wasted());
    object["oom_jobs"] = waste.oom_jobs;
    object["whole_node_jobs"] = waste.whole_node_jobs;
    object["whole_node_wasted_gib_hours"] = if_known(waste.whole_node_wasted);
    object["stock_jobs"] = waste.stock_jobs;
    object["stock_share"] =
        waste.requested > 0 ? Value(waste.stock_requested / waste.requested) : Value();
    object["unmeasured_jobs"] = waste.jobs - waste.measured_jobs;
    object["unmeasured_gib_hours"] = waste.unmeasured;
    return object;
}

// These follow the older keys, since scripts may go by the order of the columns in CSV.
Value with_devices(Value object, const Waste& waste) {
    const DeviceHours& cpus = waste.cpus;
    const DeviceHours& gpus = waste.gpus;
    object["requested_cpu_hours"] = cpus.requested();
    object["used_cpu_hours"] = cpus.known() ? Value(cpus.used) : Value();
    object["unmeasured_cpu_hours"] = cpus.unmeasured;
    object["requested_gpu_hours"] = gpus.requested();
    object["idle_gpu_hours"] = gpus.known() ? Value(gpus.idle()) : Value();
    object["unmeasured_gpu_hours"] = gpus.unmeasured;
    object["polled_gpu_jobs"] = waste.polled_gpu_jobs;
    return object;
}

Value group_json(const Group& group) {
    Value object = with_waste({{"name", group.name}}, group.waste);
    const auto& next = group.next_time;
    const Suggestion suggestion = next ? suggestion_of(next->advice) : Suggestion{};
    object["suggested_option"] = or_null(suggestion.option);
    object["suggestion_is_minimum"] = or_null(suggestion.is_minimum);
    object["suggested_step_option"] = or_null(suggestion.step_option);
    object["suggested_for_name"] = next ? Value(next->job_name) : Value();
    object["suggested_for_user"] = next ? or_null(next->user) : Value();
    object["suggestion_is_request"] = next ? Value(next->advice.is_request) : Value();
    object["history_jobs"] = group.waste.history_jobs;
    return with_devices(std::move(object), group.waste);
}

// Even in quotes, a spreadsheet runs what looks like a formula, and converts what looks like a
// number or a date. An apostrophe in front stops both.
std::string csv_text(std::string_view raw) {
    const std::string text = printable(raw, Charset::utf8);
    const bool formula = !trim(text).empty() && trim(text).find_first_of("=+-@") == 0;
    const bool number = text.find_first_of("0123456789") != std::string::npos &&
                        text.find_first_not_of("0123456789eE+-.,:/%$() ") == std::string::npos;
    std::string cell = formula || number ? "\"'" : "\"";
    for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
    return cell + '"';
}

std::string csv_cell(const Value& value) {
    if (value.is_string()) return csv_text(value.get<std::string>());
    return value.is_null() ? "" : value.dump();
}

}  // namespace

// The groups are written one by one, since a tree of them all would take ten times the memory.
std::string summary_json(const Summary& summary, std::size_t most) {
    Value answer = with_waste({{"by", summary.by},
                               {"since", summary.period.from.time_since_epoch() / 1s},
                               {"until", summary.period.to.time_since_epoch() / 1s}},
                              summary.total);
    answer["history_jobs"] = summary.total.history_jobs;
    answer = with_devices(std::move(answer), summary.total);
    answer["sort"] = resource_names.at(static_cast<std::size_t>(summary.sort));
    answer["ungrouped"] = with_devices(with_waste({}, summary.ungrouped), summary.ungrouped);
    answer["weeks"] = Value::array();
    for (const auto& [monday, waste] : summary.weeks) {
        answer["weeks"].push_back(
            with_devices(with_waste({{"monday", cli::time_text(monday, "%F")}}, waste), waste));
    }
    std::string text = line(answer);
    text.pop_back();
    text += R"(,"groups":[)";
    const char* separator = "\n";
    for (const Group& group : first_groups(summary, most)) {
        text += std::exchange(separator, ",\n") + line(group_json(group));
    }
    return text + "]}\n";
}

std::string summary_csv(const Summary& summary, std::size_t most) {
    std::string text;
    const auto add_row = [&](const Value& group, auto cell_of) {
        for (const auto& item : group.items()) text += cell_of(item) + ",";
        text.back() = '\n';
    };
    add_row(group_json({}), [](const auto& item) { return item.key(); });
    for (const Group& group : first_groups(summary, most)) {
        add_row(group_json(group), [](const auto& item) { return csv_cell(item.value()); });
    }
    return text;
}

}  // namespace highwater::waste
