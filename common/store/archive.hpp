// History for sites that keep it. The archive may be on a slow or absent file system, so records
// wait in the state folder's spool, and one writer at a time moves them on.
#pragma once

#include <string>

#include "common/base/file.hpp"

namespace highwater {

Result<> add_to_spool(const Descriptor& state, const Descriptor& job_folder, std::uint32_t job);

// Appends the spool to ARCHIVE/NODE.jsonl, unless another writer is at it.
void drain_spool(const std::string& dir, const std::string& archive, const std::string& node);

// Draining happens when nobody is listening, so its failure is kept for the next job's Epilog hook.
// It is reported once for each time that the archive stops working.
Result<> take_archive_error(const std::string& dir);

}  // namespace highwater
