// Language runtimes that take a share of the cgroup's memory limit for their heap unless they are
// told its size. Under a lower --mem they get a smaller heap, and can fail far below the limit.
#pragma once

#include <string_view>

namespace highwater {

// `name` is a process's name, as in /proc/PID/comm.
bool is_runtime(std::string_view name);

// The last two are as in /proc/PID/cmdline and /proc/PID/environ. A size that is given only in a
// file, such as a JVM's @options, is not seen.
bool heap_follows_limit(std::string_view name, std::string_view arguments,
                        std::string_view environment);

}  // namespace highwater
