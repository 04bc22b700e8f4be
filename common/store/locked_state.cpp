#include "common/store/locked_state.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <tuple>

#include "common/base/runnable.hpp"
#include "common/store/layout.hpp"
#include "common/store/safe_folder.hpp"

namespace highwater {
namespace {

// The lock file holds its holder's pid. The queue is moving if that changes, or if the holder is
// only short of CPU; otherwise the holder may be stuck on the file system.
Result<> queue_for(const Descriptor& lock, const StillQueued& still_queued) {
    pid_t last_holder = 0;
    Milliseconds pause = 2ms;
    while (flock(lock.get(), still_queued ? LOCK_EX | LOCK_NB : LOCK_EX) != 0) {
        if (errno != EWOULDBLOCK) return fail_call("lock", layout::lock);
        pid_t holder = 0;
        std::ignore = pread(lock.get(), &holder, sizeof holder, 0);
        if (std::exchange(last_holder, holder) != holder || is_runnable(holder)) still_queued();
        std::this_thread::sleep_for(pause);
        pause = std::min<Milliseconds>(pause * 2, 250ms);
    }
    const pid_t self = getpid();
    std::ignore = pwrite(lock.get(), &self, sizeof self, 0);
    return {};
}

}  // namespace

Result<LockedState> LockedState::open(const std::string& dir, const StillQueued& still_queued) {
    auto root = open_trusted_folder(dir);
    if (!root) return fail(root.error());
    auto lock = open_lock_file(*root, layout::lock);
    if (!lock) return fail(lock.error());
    if (auto locked = queue_for(*lock, still_queued); !locked) return fail(locked.error());
    auto live = open_public_folder(*root, layout::live);
    if (!live) return fail(live.error());
    auto jobs = open_public_folder(*root, layout::jobs);
    if (!jobs) return fail(jobs.error());
    return LockedState{std::move(*root), std::move(*lock), std::move(*live), std::move(*jobs)};
}

}  // namespace highwater
