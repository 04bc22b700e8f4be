// Publishes malloc's own figures from inside slurmd, so that a leak can be told from fragmentation.
#pragma once

#include "common/base/file.hpp"

namespace highwater {

// See common/kernel/heap_gauge.hpp.
Result<Descriptor> open_heap_gauge();
void update_heap_gauge(const Descriptor& gauge);

// Updates a gauge from a thread of its own, until it is stopped. Call both from the main thread.
Result<> start_heapwatch(Milliseconds period);
void stop_heapwatch();

}  // namespace highwater
