// The process that measures, and a task's connection to it.
//
// A read of /proc can hang, and measuring can fail, so it is done apart from the process that
// looks after the command. The tasks of a step share one monitor on each node: the first to arrive
// starts it, and the last to end is given the report.
#pragma once

#include "cli/run/outcome.hpp"
#include "cli/run/place.hpp"
#include "common/base/file.hpp"

namespace highwater::run {

struct Report {
    std::string text;  // empty if another task reports
    std::string json;
};

class Monitor {
public:
    // Only tasks with the same `purpose` share a monitor.
    static Result<Monitor> join(const Place& place, std::string_view purpose);

    Result<Report> finish(const Outcome& outcome);

    // 0 unless it is our child.
    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] int descriptor() const { return socket_.get(); }

private:
    Descriptor socket_;
    pid_t pid_ = 0;
};

}  // namespace highwater::run
