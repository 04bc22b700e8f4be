// The file that --mem-report names. Its path is the user's to choose, so root never opens it.
#pragma once

#include "common/base/result.hpp"
#include "common/store/requests.hpp"

namespace highwater {

// Gives up root for good.
Result<> write_as_user(const WriteForUser& request);

}  // namespace highwater
