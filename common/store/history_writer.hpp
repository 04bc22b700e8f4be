// Moves records from the state folder to their owners' folders in the history, acting as each.
#pragma once

#include "common/store/requests.hpp"

namespace highwater {

// Each owner's records have one writer at a time, so nothing that one user does to their folder,
// and no quota of theirs, holds up another's. Returns whether this job's record was delivered here.
bool drain_history_spool(const CloseJob& request, WallTime now = wall_now());

}  // namespace highwater
