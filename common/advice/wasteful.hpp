// Whether a run left so much of its request unused that its owner should be told.
#pragma once

#include "common/record/record.hpp"
#include "common/settings.hpp"

namespace highwater {

// Going by this node. It is never so if the adviser would not lower the request.
bool is_wasteful(const Record& node, const WasteThreshold& threshold);

}  // namespace highwater
