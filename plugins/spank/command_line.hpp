// Registers Highwater's options with Slurm, and keeps the values that Slurm then hands over.
#pragma once

#include "plugins/spank/options.hpp"
#include "plugins/spank_api.hpp"

namespace highwater {

enum class Option { report, warn, interval, retry, sizing };

Result<> apply_option(UserOptions& options, Option option, std::string_view value);

void register_options(spank_t spank);

// Complete from the init_post_opt hook on.
UserOptions& user_options();

}  // namespace highwater
