// The state folder, with other writers kept out.
#pragma once

#include <functional>
#include <string>

#include "common/base/file.hpp"

namespace highwater {

// Called now and then while the writers ahead in the queue are getting on with their work.
using StillQueued = std::function<void()>;

struct LockedState {
    Descriptor root;
    Descriptor lock;
    Descriptor live;
    Descriptor jobs;

    static Result<LockedState> open(const std::string& dir, const StillQueued& still_queued = {});
};

}  // namespace highwater
