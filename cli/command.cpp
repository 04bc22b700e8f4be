#include "cli/command.hpp"

namespace highwater::cli {

bool Arguments::has(std::string_view name) const { return given.contains(name); }

std::optional<std::string> Arguments::value(std::string_view name) const {
    const auto found = given.find(name);
    if (found == given.end() || found->second.empty()) return std::nullopt;
    return found->second.back();
}

std::vector<std::string> Arguments::values(std::string_view name) const {
    const auto found = given.find(name);
    return found == given.end() ? std::vector<std::string>{} : found->second;
}

}  // namespace highwater::cli
