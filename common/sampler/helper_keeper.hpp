// Keeps a step's helper alive: starts it when first needed, kills it when it is stuck, and starts
// another after a pause.
#pragma once

#include <map>

#include "common/base/worker.hpp"
#include "common/sampler/helper_process.hpp"

namespace highwater {

class HelperKeeper {
public:
    HelperKeeper(std::shared_ptr<const HelperProgram> program, Log log);

    // Returns false if there is no helper now, or it is still busy with the scan before.
    bool request(ScanRequest scan);

    // Starts a helper if one is due. Returns whether it can take a request now.
    bool ready();

    // Only when ready().
    void request(const SaveStep& checkpoint);

    // The answer to the scan, if it has come or comes before the deadline.
    std::optional<ScanReply> reply(Clock::time_point deadline = {});

    // Since when a scan has been awaited.
    [[nodiscard]] std::optional<Clock::time_point> busy_since() const { return busy_since_; }

    [[nodiscard]] bool has_failed() const { return failed_; }
    [[nodiscard]] pollfd awaited() const;

private:
    void kill_if_stuck();
    bool excuse_false_start();
    void note_failure(const std::string& what);

    std::shared_ptr<const HelperProgram> program_;
    Log log_;
    std::optional<HelperProcess> helper_;
    bool killed_ = false;
    bool failed_ = false;
    bool false_start_excused_ = false;
    Clock::time_point restart_at_;
    Milliseconds pause_ = 1s;

    std::optional<Clock::time_point> busy_since_;
    ScanProgress progress_;
    Clock::time_point progress_seen_;
    std::map<pid_t, Clock::time_point> avoided_until_;
};

}  // namespace highwater
