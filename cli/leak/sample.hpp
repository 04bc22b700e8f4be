// One look at a process, and the columns in which it is saved.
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
    Figure owned;  // private memory: anonymous and swapped, without files that the kernel can drop
    Figure virtual_size;
    Figure heap;      // the part of `owned` that is in the main heap or an arena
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

inline constexpr std::array<Column, 15> columns{
    Column{"time", &Sample::time, Unit::seconds},
    Column{"jobs", &Sample::jobs, Unit::count},
    Column{"pid", &Sample::pid, Unit::count},
    Column{"start_ticks", &Sample::started, Unit::count},
    Column{"rss", &Sample::resident, Unit::bytes},
    Column{"private", &Sample::owned, Unit::bytes},
    Column{"virtual", &Sample::virtual_size, Unit::bytes},
    Column{"heap", &Sample::heap, Unit::bytes},
    Column{"in_use", &Sample::in_use, Unit::bytes},
    Column{"retained", &Sample::retained, Unit::bytes},
    Column{"arenas", &Sample::arenas, Unit::count},
    Column{"mappings", &Sample::mappings, Unit::count},
    Column{"descriptors", &Sample::descriptors, Unit::count},
    Column{"threads", &Sample::threads, Unit::count},
    Column{"limit", &Sample::limit, Unit::bytes},
};

// Lines of a saved file, each with its newline.
std::string header_line();
std::string sample_line(const Sample& sample);

// Whether the process started anew between two samples.
bool restarted(const Sample& before, const Sample& after);

// The samples of each run of the process, oldest first.
std::vector<std::vector<Sample>> split_runs(const std::vector<Sample>& samples);

}  // namespace highwater::leak
