// How a process shows malloc's own figures to `highwater leak`.
//
// It holds a memory file with this name, which a reader finds in /proc/PID/fd. So the figures
// belong to one run of one process, and no file system can fill up or hang under them.
#pragma once

#include <string_view>

namespace highwater::heap_gauge {

constexpr const char* name = "highwater-heap";

// The keys of its "key bytes" lines.
constexpr std::string_view in_use = "in_use";
constexpr std::string_view retained = "retained";

}  // namespace highwater::heap_gauge
