#include "common/kernel/probe_status.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.hpp"

namespace highwater {

std::string probe_paths::file(const char* kind, std::string_view version) {
    return fmt::format("{}/{}{}", folder, version, kind);
}

// bpffs allows no dot in a name.
std::string probe_paths::pin_folder(std::string_view version) {
    std::string name(version);
    std::ranges::replace(name, '.', '_');
    return fmt::format("{}/{}", pins, name);
}

std::vector<std::string> probe_paths::pinned_versions() {
    std::vector<std::string> versions = names_in(pins);
    for (std::string& version : versions) std::ranges::replace(version, '_', '.');
    return versions;
}

std::string ProbeStatus::text() const {
    if (!error.empty()) return fmt::format("reason {}\nerror {}\n", reason, error);
    return fmt::format(
        "attachment {}\nprogram {}\nnode {}\ncgroups {}\ncollected {}\nruntimes {}\n", attachment,
        program, node, cgroups, collected, runtimes);
}

ProbeStatus ProbeStatus::parse(std::string_view text) {
    ProbeStatus status;
    for (std::string_view value : split(text, '\n')) {
        const std::string_view key = take_until(value, ' ');
        const auto id = parse_number<std::uint32_t>(value).value_or(0);
        if (key == "error") status.error = value;
        if (key == "reason") status.reason = value;
        if (key == "attachment") status.attachment = value;
        if (key == "program") status.program = id;
        if (key == "node") status.node = id;
        if (key == "cgroups") status.cgroups = id;
        if (key == "collected") status.collected = id;
        if (key == "runtimes") status.runtimes = id;
    }
    return status;
}

std::optional<ProbeStatus> read_probe_status(const std::string& path) {
    return known(read_file(path, kib(16)).map(ProbeStatus::parse));
}

std::string probe_loader_beside(const std::string& helper_path) {
    return helper_path.substr(0, helper_path.rfind('/')) + "/highwater-probe";
}

void remove_probe_pins(std::string_view version) {
    const std::string folder = probe_paths::pin_folder(version);
    for (const std::string& link : names_in(folder)) {
        unlink(fmt::format("{}/{}", folder, link).c_str());
    }
    rmdir(folder.c_str());
}

// A loader that holds attachments which could not be pinned ends when its status is gone.
void unload_probe() {
    for (const std::string& version : probe_paths::pinned_versions()) remove_probe_pins(version);
    const auto folder = open_file(probe_paths::folder, O_RDONLY | O_DIRECTORY);
    if (!folder) return;
    for (const std::string& name : names_in(*folder)) {
        if (name.ends_with(probe_paths::status)) unlinkat(folder->get(), name.c_str(), 0);
    }
}

}  // namespace highwater
