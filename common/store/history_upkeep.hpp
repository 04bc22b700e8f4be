// Keeps the history small: it packs each past day into one file, and removes those that are too
// old.
#pragma once

#include "common/store/requests.hpp"

namespace highwater {

// Sees to the folder of the job's owner, and to one other that the job's id picks. So the folders
// of users who no longer run jobs have their turn too. It acts as the owner of each.
void tidy_history(const CloseJob& request, WallTime now = wall_now());

}  // namespace highwater
