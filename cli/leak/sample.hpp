// One reading of a process, and the columns in which it is saved.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace highwater::leak {

// A figure for the statistics. Sizes are in bytes, and times in seconds.
using Figure = std::optional<double>;

struct Sample {
    Figure time;
    Figure jobs;  // completed so far
    Figure pid;
    Figure started;  // in clock ticks since boot: with the pid, it names one run of the process
    Figure resident;
    Figure private_size;  // anonymous and swapped, without files that the kernel can drop
    Figure virtual_size;
    Figure heap;      // the part of `private_size` that is in the main heap or an arena
    Figure in_use;    // handed out by malloc, and not yet freed
    Figure retained;  // freed, but kept by malloc
    Figure arenas;
    Figure mappings;  // other than arenas and the stacks of live threads
    Figure descriptors;
    Figure threads;
    Figure limit;

    bool operator==(const Sample&) const = default;
};

using Field = Figure Sample::*;

enum class Unit { seconds, count, bytes };

struct Column {
    std::string_view name;  // a size's name is followed by its unit, as in rss_kib
    Field field;
    Unit unit;
};

inline constexpr std::array<Column, 15> columns{{
    {"time", &Sample::time, Unit::seconds},
    {"jobs", &Sample::jobs, Unit::count},
    {"pid", &Sample::pid, Unit::count},
    {"start_ticks", &Sample::started, Unit::count},
    {"rss", &Sample::resident, Unit::bytes},
    {"private", &Sample::private_size, Unit::bytes},
    {"virtual", &Sample::virtual_size, Unit::bytes},
    {"heap", &Sample::heap, Unit::bytes},
    {"in_use", &Sample::in_use, Unit::bytes},
    {"retained", &Sample::retained, Unit::bytes},
    {"arenas", &Sample::arenas, Unit::count},
    {"mappings", &Sample::mappings, Unit::count},
    {"descriptors", &Sample::descriptors, Unit::count},
    {"threads", &Sample::threads, Unit::count},
    {"limit", &Sample::limit, Unit::bytes},
}};

// Whether the process started anew between two samples.
inline bool restarted(const Sample& before, const Sample& after) {
    const auto differs = [&](Field field) {
        return before.*field && after.*field && before.*field != after.*field;
    };
    return differs(&Sample::pid) || differs(&Sample::started);
}

}  // namespace highwater::leak
