// slurmstepd's end of a helper process. Nothing here blocks past its deadline.
#pragma once

#include <poll.h>

#include <functional>
#include <string>

#include "common/base/orphan.hpp"
#include "common/sampler/protocol.hpp"

namespace highwater {

// A helper starts in milliseconds. This allows for a node that is overloaded.
constexpr Milliseconds helper_start_patience = 10s;

// The helper's executable, held open: a step that outlives an upgrade keeps the helper it knows.
class HelperProgram {
public:
    explicit HelperProgram(std::string path);

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] const Result<Descriptor>& file() const { return file_; }

private:
    std::string path_;
    Result<Descriptor> file_;
};

class HelperProcess {
public:
    enum class Role {
        watch,  // serves many requests, and dies with this object or with slurmstepd
        write,  // serves one, and is left to finish it however long that takes
    };
    static Result<HelperProcess> start(const HelperProgram& program, Role role);

    // Starts a process in a group of its own, with the descriptors that it is handed.
    using Launcher = std::function<Result<pid_t>(const std::vector<Handover>&)>;
    static Result<HelperProcess> start(const Launcher& launcher, Role role = Role::watch);

    // Queues a frame, and sends what fits.
    void send(const std::string& frame);

    // Sends and receives until a frame is complete, the helper is gone, or the time is up.
    std::optional<std::string> receive(Clock::time_point deadline = {});

    // Nothing is sent to a pid, which could have been reused. A helper in an unkillable sleep is
    // not gone until it wakes.
    void kill() { lifeline_ = {}; }

    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] bool gone() const { return gone_; }
    [[nodiscard]] bool has_unsent() const { return !unsent_.empty(); }
    [[nodiscard]] pollfd awaited() const;

    // There is none until the helper has left the step's cgroups.
    [[nodiscard]] std::optional<ScanProgress> progress() const;
    [[nodiscard]] const Descriptor& progress_file() const { return progress_; }

private:
    HelperProcess() = default;
    void send_some();
    void receive_some();

    pid_t pid_ = 0;
    Descriptor socket_;
    Descriptor lifeline_;
    Descriptor progress_;
    std::string unsent_;
    std::string received_;
    bool gone_ = false;
};

// `role` is the helper's first argument. The program must outlive the result.
HelperProcess::Launcher launcher_of(const HelperProgram& program, const char* role);

// Has a new helper carry out one write. It waits 2 s at most for the file system (ETIMEDOUT), and
// 20 s on a node that is only busy (EINPROGRESS). The helper then carries on alone.
// Returns the record that it sent back, if any.
Result<std::string> write_through_helper(const HelperProgram& program, const std::string& frame);

}  // namespace highwater
