// This process's environment variables.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace highwater {

// A variable that is set and not empty.
inline std::optional<std::string> environment(const char* name) {
    const char* const value = std::getenv(name);
    if (value == nullptr || *value == '\0') return std::nullopt;
    return value;
}

}  // namespace highwater
