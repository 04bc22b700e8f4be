// The kernel's exit records, which give the peak of a process however briefly it lived.
#pragma once

#include <optional>
#include <vector>

#include "common/base/file.hpp"
#include "common/model/observation.hpp"

namespace highwater {

// One netlink message. Empty unless it is an exit record of a version that we can read.
std::optional<ExitRecord> parse_exit_record(std::string_view message);

// Hears of every process that exits on a CPU which the step may use. No call on it blocks.
class ExitListener {
public:
    // This needs CAP_NET_ADMIN, and fails in a container with its own pids or network.
    static Result<ExitListener> open(const std::vector<pid_t>& tasks);

    ExitListener(ExitListener&&) = default;
    ExitListener& operator=(ExitListener&&) = delete;
    ~ExitListener();

    std::vector<ExitRecord> take();

    // Whether the kernel has dropped any since this was last asked.
    bool lost_any() { return std::exchange(lost_, false); }

private:
    ExitListener() = default;

    Descriptor socket_;
    std::uint16_t family_ = 0;
    std::string cpus_;  // a list, as the kernel takes it
    bool lost_ = false;
};

}  // namespace highwater
