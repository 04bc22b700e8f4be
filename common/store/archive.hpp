// The archive: every record of a node in one file, for root.
#pragma once

#include <string>

#include "common/base/result.hpp"

namespace highwater {

// Appends the spool to ARCHIVE/NODE.jsonl, unless another writer is at it.
void drain_spool(const std::string& dir, const std::string& archive, const std::string& node);

Result<> take_archive_error(const std::string& dir);

}  // namespace highwater
