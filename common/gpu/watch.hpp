// The body of the process that watches a step's GPUs. It is the only one that calls a driver, so a
// driver that hangs costs nothing but these figures.
#pragma once

namespace highwater {

// It starts with a helper's descriptors, and returns when its socket is closed.
void watch_gpus();

}  // namespace highwater
