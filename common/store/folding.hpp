// A job can run any number of steps, and their files must not fill the state folder.
#pragma once

#include "common/base/file.hpp"

namespace highwater {

// Once dozens of steps have ended, merges their files into one. The caller holds the lock. Each
// step counts once for a reader at any moment, and wherever this is killed.
void fold_ended_steps(const Descriptor& live_job, uid_t owner);

}  // namespace highwater
