// After a task, slurmstepd runs its epilog. Only the SPANK plugin hears when that has ended, and
// only the accounting plugin needs to know. Both call these on slurmstepd's main thread.
#pragma once

#include <functional>

namespace highwater {

void on_task_epilog_ended(std::function<void()> listener);
void announce_task_epilog_ended();

}  // namespace highwater
