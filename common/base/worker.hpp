// A thread of our own, for everything that Slurm's threads must not wait for.
#pragma once

#include <poll.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/file.hpp"

namespace highwater {

using Log = std::function<void(const std::string&)>;

// What a worker sleeps until, besides its next call.
struct Wakeup {
    std::optional<Clock::time_point> time;
    pollfd descriptor{-1, 0, 0};
};

// Callers wait to a deadline at most, so a call may run after its caller has gone: it must own
// all that it uses.
class Worker {
public:
    // `routine` runs each time the thread wakes, after the calls. Exceptions end up in `log`.
    Worker(const char* name, std::function<Wakeup()> routine, Log log);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    // Waits a second at most. A thread that is stuck for longer is left to end with the process.
    ~Worker();

    // Returns whether the call finished in time. While calls are overdue, patience is counted from
    // the first of them, so that a stuck thread costs its callers one deadline in all.
    bool call(std::function<void()> work, Milliseconds patience);

    [[nodiscard]] bool overdue() const;

private:
    struct Shared;
    static void run(Shared& shared);

    std::shared_ptr<Shared> shared_;
    std::thread thread_;
};

}  // namespace highwater
