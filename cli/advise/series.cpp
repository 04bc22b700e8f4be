#include "cli/advise/series.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "cli/shell/table.hpp"
#include "common/base/text.hpp"
#include "common/render/format.hpp"
#include "common/slurm/job_id.hpp"

namespace highwater::cli {
namespace {

std::string range_text(const Spread& spread, std::string (*text)(Bytes)) {
    const std::string least = text(*spread.least());
    const std::string most = text(*spread.quantile(1));
    return least == most ? least : least + " to " + most;
}

std::string gib_hours_text(double amount) {
    return amount < 10 ? fmt::format("{:.2g}", amount) : fmt::format("{:.0f}", amount);
}

std::string saving_text(const Series& series, double freed) {
    const std::string requested = gib_hours_text(series.requested_gib_hours);
    if (freed < 0) {
        return fmt::format("nothing: it adds {} GiB-hours to the {} requested",
                           gib_hours_text(-freed), requested);
    }
    return fmt::format("{} of the {} GiB-hours requested ({:.0f}%)", gib_hours_text(freed),
                       requested, 100 * freed / series.requested_gib_hours);
}

std::string advice_text(const Series& series) {
    const std::string option = "--mem=" + mem_option_text(*series.mem);
    if (series.killed > 0) {
        return "at least " + option + ", and double it for any run that is killed again";
    }
    return fmt::format("{} covers {}; the largest was {}", option,
                       series.needs.count() == series.runs ? "every run" : "every measured run",
                       series.mem_set_by);
}

std::string json_size(const std::optional<Bytes>& size, Bytes unit = Bytes{1}) {
    return size ? std::to_string(size->count / unit.count) : "null";
}

}  // namespace

void Spread::add(Bytes size) {
    constexpr int kept_bits = 9;
    const int dropped = std::max(0, 64 - std::countl_zero(size.count) - kept_bits);
    Class& its = classes_[size.count >> dropped << dropped];
    ++its.count;
    its.largest = std::max(its.largest, size);
    least_ = std::min(least_.value_or(size), size);
    ++count_;
}

std::optional<Bytes> Spread::quantile(double share) const {
    std::uint64_t seen = 0;
    for (const auto& [floor, its] : classes_) {
        seen += its.count;
        if (static_cast<double>(seen) >= share * static_cast<double>(count_)) return its.largest;
    }
    return std::nullopt;
}

void Series::add(const AccountedJob& job, const Assessment& assessment) {
    if (!job.ended) ++unfinished;
    if (!job.ended || (job.steps.empty() && !assessment.out_of_memory)) return;

    ++runs;
    if (assessment.need) {
        needs.add(*assessment.need);
        ++gatherers[assessment.gatherer];
    }
    if (assessment.upper_bound) ++upper_bounds;
    if (assessment.out_of_memory && ++killed <= most_named) {
        killed_ids.push_back(JobId::of(job.facts).job_text());
    }
    if (assessment.mem > mem) {
        mem = assessment.mem;
        mem_set_by = JobId::of(job.facts).job_text();
    }
    if (job.memory) {
        const double hours = in_seconds(job.elapsed) / in_seconds(1h);
        requests.add(*job.memory_per_node());
        requested_gib_hours += ratio(*job.memory, gib(1)) * hours;
        node_hours += job.nodes * hours;
    }
}

std::optional<double> Series::freed_gib_hours() const {
    if (!mem || requested_gib_hours <= 0) return std::nullopt;
    return requested_gib_hours - ratio(*mem, gib(1)) * node_hours;
}

std::vector<std::string> series_lines(const Series& series) {
    const Spread& needs = series.needs;
    std::string headline = counted(series.runs, "run");
    headline += needs.count() > 0 ? " needed " + range_text(needs, size_text) + " a node"
                                  : " left no figures";
    if (series.requests.count() > 0) {
        headline += ", and asked for " + range_text(series.requests, mem_option_text);
    }
    std::vector<std::string> lines{headline};
    const auto add = [&](std::string_view label, const std::string& text) {
        lines.push_back(labelled(label, text));
    };
    if (needs.count() > 1) {
        add("spread", fmt::format("half needed up to {}, 90% up to {}, 99% up to {}",
                                  size_cell(needs.quantile(0.5)), size_cell(needs.quantile(0.9)),
                                  size_cell(needs.quantile(0.99))));
    }
    if (series.killed > 0) {
        const auto unnamed = series.killed - series.killed_ids.size();
        add("killed", fmt::format("{} ran out of memory: {}{}", series.killed,
                                  joined(series.killed_ids, ", "),
                                  unnamed > 0 ? fmt::format(" and {} more", unnamed) : ""));
    }
    if (series.unfinished > 0) add("left out", counted(series.unfinished, "job") + " yet to end");
    if (const auto unmeasured = series.runs - needs.count(); unmeasured > 0) {
        add("unknown", counted(unmeasured, "run") + " without figures");
    }
    if (series.upper_bounds > 0) {
        add("bound", counted(series.upper_bounds, "run") +
                         " without fs/mem_node: an upper bound stands for the need");
    }
    for (const auto& [gatherer, count] : series.gatherers) {
        if (const auto caveat = caveat_of(gatherer); !caveat.empty()) {
            add("note", fmt::format("{}: {}", counted(count, "run"), caveat));
        }
    }
    if (series.mem) add("next time", advice_text(series));
    if (const auto freed = series.freed_gib_hours()) add("frees", saving_text(series, *freed));
    return lines;
}

// The only strings are job ids and fixed names, and neither needs escaping.
std::string series_json(const Series& series) {
    std::vector<std::string> keys;
    const auto add = [&](std::string_view key, const auto& value) {
        keys.push_back(fmt::format("\"{}\":{}", key, value));
    };
    const auto gathered_by = [&](Gatherer gatherer) {
        return series.gatherers.contains(gatherer) ? series.gatherers.at(gatherer) : 0;
    };
    std::vector<std::string> killed;
    killed.reserve(series.killed_ids.size());
    for (const std::string& id : series.killed_ids) killed.push_back('"' + id + '"');
    const auto freed = series.freed_gib_hours();

    add("runs", series.runs);
    add("unfinished_jobs", series.unfinished);
    add("measured_runs", series.needs.count());
    add("highwater_runs", gathered_by(Gatherer::highwater));
    add("upper_bound_runs", series.upper_bounds);
    add("need_min_bytes", json_size(series.needs.least()));
    add("need_median_bytes", json_size(series.needs.quantile(0.5)));
    add("need_p90_bytes", json_size(series.needs.quantile(0.9)));
    add("need_p99_bytes", json_size(series.needs.quantile(0.99)));
    add("need_max_bytes", json_size(series.needs.quantile(1)));
    add("oom_runs", series.killed);
    add("oom_jobs", fmt::format("[{}]", joined(killed, ",")));
    add("suggested_mem_mib", json_size(series.mem, mib(1)));
    add("suggestion_is_minimum", series.killed > 0);
    add("requested_gib_hours",
        series.requests.count() > 0 ? fmt::format("{}", series.requested_gib_hours) : "null");
    add("freed_gib_hours", freed ? fmt::format("{}", *freed) : "null");
    return fmt::format("{{{}}}\n", joined(keys, ","));
}

}  // namespace highwater::cli
