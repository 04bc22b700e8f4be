// The file that -o names.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"

namespace highwater::cli {

// Replaces the file at one stroke, so that a reader sees the old text or the new. With no path,
// or "-", the text goes to stdout. Without a mode, the umask decides.
Result<> write_output(const std::optional<std::string>& path, std::string_view text,
                      std::optional<mode_t> mode = std::nullopt);

}  // namespace highwater::cli
