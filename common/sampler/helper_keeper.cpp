#include "common/sampler/helper_keeper.hpp"

#include <fmt/core.h>

#include "common/sampler/wire.hpp"

namespace highwater {
namespace {

constexpr Milliseconds longest_stall = 3s;
constexpr Milliseconds longest_pause = 5min;
constexpr Milliseconds avoid_for = 5min;

}  // namespace

HelperKeeper::HelperKeeper(std::shared_ptr<const HelperProgram> program, Log log)
    : program_(std::move(program)), log_(std::move(log)) {}

// No helper is started while a killed one lingers, so that stuck ones cannot pile up.
bool HelperKeeper::ready() {
    if (helper_) return !killed_ && !helper_->has_unsent();
    if (Clock::now() < restart_at_) return false;

    auto started = HelperProcess::start(*program_, HelperProcess::Role::watch);
    if (!started) {
        if (started.error().code != ESRCH || !excuse_false_start()) {
            note_failure(started.error().message +
                         "; check the installation with 'highwater doctor'");
        }
        return false;
    }
    helper_ = std::move(*started);
    killed_ = false;
    return true;
}

bool HelperKeeper::request(ScanRequest scan) {
    if (busy_since_ || !ready()) return false;
    const auto now = Clock::now();
    std::erase_if(avoided_until_, [&](const auto& entry) { return entry.second < now; });
    for (const auto& [pid, until] : avoided_until_) scan.avoid.push_back(pid);

    helper_->send(wire::frame(scan));
    busy_since_ = progress_seen_ = now;
    return true;
}

void HelperKeeper::request(const SaveStep& checkpoint) { helper_->send(wire::frame(checkpoint)); }

std::optional<ScanReply> HelperKeeper::reply(Clock::time_point deadline) {
    if (!helper_) return std::nullopt;
    if (const auto frame = helper_->receive(deadline)) {
        busy_since_.reset();
        pause_ = std::max<Milliseconds>(1s, pause_ / 2);
        return wire::read<ScanReply>(*frame);
    }
    if (helper_->gone()) {
        if (!killed_ && (helper_->progress() || !excuse_false_start())) {
            note_failure("the helper has ended");
        }
        helper_.reset();
        busy_since_.reset();
    } else if (busy_since_ && !killed_) {
        kill_if_stuck();
    }
    return std::nullopt;
}

void HelperKeeper::kill_if_stuck() {
    const auto now = Clock::now();
    if (now - *busy_since_ < 500ms) return;
    if (const auto progress = helper_->progress().value_or(ScanProgress{}); progress != progress_) {
        progress_ = progress;
        progress_seen_ = now;
    }
    if (now - progress_seen_ < (progress_.reading == 0 ? helper_start_patience : longest_stall))
        return;

    helper_->kill();
    killed_ = true;
    if (progress_.reading == 0) {
        note_failure("the helper stopped answering");
    } else {
        avoided_until_[progress_.reading] = now + avoid_for;
        note_failure(
            fmt::format("process {} does not let /proc be read, perhaps because it waits "
                        "for a file system",
                        progress_.reading));
    }
}

// Until it has left the step's cgroups, a helper is hit by any SIGKILL meant for the step.
bool HelperKeeper::excuse_false_start() {
    restart_at_ = Clock::now() + pause_;
    return !std::exchange(false_start_excused_, true);
}

void HelperKeeper::note_failure(const std::string& what) {
    restart_at_ = Clock::now() + pause_;
    pause_ = std::min(longest_pause, pause_ * 2);
    if (std::exchange(failed_, true)) return;
    log_(what + ". PSS, virtual size and disk figures are stale until a new helper has read them");
}

pollfd HelperKeeper::awaited() const { return helper_ ? helper_->awaited() : pollfd{-1, 0, 0}; }

}  // namespace highwater
