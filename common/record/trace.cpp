#include "common/record/trace.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "common/base/text.hpp"

namespace highwater {
namespace trace_format {

using nlohmann::json;

// Gives a structure its list of members, each under its own name.
#define TRACE_MEMBER(member) visit(#member, value.member);
#define TRACE_MEMBERS(Type, ...)                                             \
    template <class T>                                                       \
    requires std::same_as<std::remove_const_t<T>, Type>                      \
    void for_each_member(T& value, auto&& visit) {                           \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TRACE_MEMBER, __VA_ARGS__)) \
    }

TRACE_MEMBERS(Breakdown, anonymous, shared, locked, kernel, swap, cache)
TRACE_MEMBERS(MemoryReading, held, charged, drift, mapped, dirty, reclaimable_slab, lazily_freed,
              unmapped_huge, swap_cache, kernel_maybe_cache, cache_maybe_kernel, peak, recent_peak,
              faults, major_faults, huge_faults, evicted, uncharges, refaulted, zswap, swap_peak,
              unmapped_lazily_freed)
TRACE_MEMBERS(PeakProcess, pid, name, command, size)
TRACE_MEMBERS(ProcessMarks, pid, name, peak, files, unbacked, address_space)
TRACE_MEMBERS(ProbePeaks, time, held, unevictable, swap, cache, uncached, charged, process)
TRACE_MEMBERS(ProcessSighting, process, level)
TRACE_MEMBERS(ProbeReading, attached, peaks, lazily_freed, mapped_files, locked_files, largest,
              uncharged_shared, reread_files, address_space, heap_follows_limit)
TRACE_MEMBERS(CgroupReading, memory, probe)
TRACE_MEMBERS(NodeHugeFaults, before, after)
TRACE_MEMBERS(ExitRecord, process, parent, orphan)
TRACE_MEMBERS(NodeTraits, noise, largest_fault, rss_lag, fault_lag, huge_shared)
TRACE_MEMBERS(TaskStart, pid, has_cgroup)
TRACE_MEMBERS(StepStart, time, wall, node, node_huge_faults, tasks, job)
TRACE_MEMBERS(TaskReading, task, cgroup)
TRACE_MEMBERS(CgroupSample, time, wall, step, job, step_again, tasks, every_task, node_huge_faults,
              exits)
TRACE_MEMBERS(StepdSample, time, count, held)
TRACE_MEMBERS(TaskProcesses, task, marks, anonymous, lazily_freed)
TRACE_MEMBERS(ProcessSample, wall, tasks, largest, exits)
TRACE_MEMBERS(Ended, task, left_processes)
TRACE_MEMBERS(TaskMoved, task)

// In the order of Observation's alternatives.
constexpr std::array<const char*, std::variant_size_v<Observation>> kinds{
    "cgroups", "stepds", "processes", "ended", "task_moved"};

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::same_as<T, std::string>;
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Time = requires {
    typename T::clock;
};

template <class T>
json encode(const T& value) {
    if constexpr (Plain<T>) {
        return value;
    } else if constexpr (std::same_as<T, Bytes>) {
        return value.count;
    } else if constexpr (Time<T>) {
        return value.time_since_epoch().count();
    } else if constexpr (Optional<T>) {
        return value ? encode(*value) : json();
    } else if constexpr (List<T>) {
        json list = json::array();
        for (const auto& item : value) list.push_back(encode(item));
        return list;
    } else {
        json object = json::object();
        for_each_member(value, [&]<class Member>(const char* name, const Member& member) {
            if (json its = encode(member); its != encode(Member{})) object[name] = std::move(its);
        });
        return object;
    }
}

template <class T>
void decode(const json& from, T& value) {
    if constexpr (Plain<T>) {
        from.get_to(value);
    } else if constexpr (std::same_as<T, Bytes>) {
        from.get_to(value.count);
    } else if constexpr (Time<T>) {
        value = T(typename T::duration(from.get<typename T::rep>()));
    } else if constexpr (Optional<T>) {
        decode(from, value.emplace());
    } else if constexpr (List<T>) {
        for (const json& item : from) decode(item, value.emplace_back());
    } else {
        for_each_member(value, [&](const char* name, auto& member) {
            member = {};
            if (from.contains(name)) decode(from[name], member);
        });
    }
}

std::string line(const char* kind, const auto& value) {
    return json{{kind, encode(value)}}.dump(-1, ' ', true, json::error_handler_t::replace) + "\n";
}

template <std::size_t Kind = 0>
void decode_observation(const json& from, Observation& observation) {
    if (Kind + 1 == kinds.size() || from.contains(kinds[Kind])) {
        decode(from.at(kinds[Kind]), observation.emplace<Kind>());
    } else if constexpr (Kind + 1 < kinds.size()) {
        decode_observation<Kind + 1>(from, observation);
    }
}

}  // namespace trace_format

std::string to_json_lines(const Trace& trace) {
    std::string text = trace_format::line("start", trace.start);
    for (const Observation& observation : trace.observations) {
        const char* kind = trace_format::kinds.at(observation.index());
        text += std::visit([&](auto& its) { return trace_format::line(kind, its); }, observation);
    }
    return text;
}

Result<Trace> parse_trace(std::string_view text) try {
    Trace trace;
    trace_format::decode(nlohmann::json::parse(take_until(text, '\n')).at("start"), trace.start);
    for (const std::string_view line : split(text, '\n')) {
        trace_format::decode_observation(nlohmann::json::parse(line),
                                         trace.observations.emplace_back());
    }
    return trace;
} catch (const nlohmann::json::exception& error) {
    return fail(std::string("it is not a trace: ") + error.what());
}

}  // namespace highwater
