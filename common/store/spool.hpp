// The archive and the history may be on a slow or absent file system. So records wait for each in a
// spool in the state folder, and are moved on after the Epilog has been let go.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "common/store/layout.hpp"

namespace highwater {

// The spool gets a link to the job's record, so it takes no space while that is kept too.
Result<> add_to_spool(const Descriptor& state, const layout::Spool& spool,
                      const Descriptor& job_folder, const std::string& name);

// Removes each record once it is delivered, and stops at the first that is not.
Result<> move_spooled(
    const Descriptor& spool, const std::vector<std::string>& names,
    const std::function<Result<>(const std::string& name, std::string_view line)>& deliver);

// Draining happens when nobody is listening, so its failure is kept for the next job's Epilog hook.
// It is reported once for each time that it begins.
void note_spool_outcome(const Descriptor& state, const layout::Spool& spool,
                        const Result<>& outcome);
Result<> take_spool_error(const std::string& dir, const layout::Spool& spool);

}  // namespace highwater
