// Are the files where Slurm will look, and built for this Slurm?
#include <fmt/core.h>

#include "cli/health/doctor/checks.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace highwater::doctor {
namespace {

constexpr const char* reinstall =
    "Install Highwater's package for this Slurm, or rebuild it against this "
    "Slurm's headers and run 'meson install'.";

std::string plugin_folders(const Patient& patient) {
    return patient.site.slurm_conf.value("PluginDir").value_or(patient.installed.plugins);
}

std::optional<std::string> locate(const Patient& patient, const std::string& file) {
    if (file.starts_with('/')) return exists(file) ? std::optional(file) : std::nullopt;
    const std::string folders = plugin_folders(patient);
    for (const std::string_view folder : split(folders, ':')) {
        if (std::string path = fmt::format("{}/{}", folder, file); exists(path)) return path;
    }
    return std::nullopt;
}

// Slurm wants the same patch level of an accounting plugin, and the same release of a SPANK plugin.
Check check_plugin(const Patient& patient, std::string_view name, const std::string& file,
                   bool used, bool exact) {
    const Level bad = used ? Level::failed : Level::note;
    const auto path = locate(patient, file);
    if (!path) {
        const std::string place = file.starts_with('/') ? "there" : "in " + plugin_folders(patient);
        const bool elsewhere = exists(patient.installed.plugins + "/" + file);
        return {bad, name, fmt::format("{} is not {}", file, place),
                elsewhere ? "Add " + patient.installed.plugins + " to PluginDir in slurm.conf."
                          : reinstall};
    }
    const auto image = read_file(*path, mib(256));
    if (!image) return {bad, name, image.error().message, "Run: chmod a+r " + *path};
    const auto built = built_for(*image);
    if (!built) return {bad, name, *path + " is not a Slurm plugin, or is damaged", reinstall};

    const std::string finding = fmt::format("{} is built for Slurm {}", *path, built->text());
    if (!patient.slurm || built == patient.slurm) return {Level::ok, name, finding};
    const bool loads =
        !exact && built->year == patient.slurm->year && built->month == patient.slurm->month;
    return {loads ? Level::note : bad, name,
            fmt::format("{}, but this is {}, which {} it", finding, patient.slurm->text(),
                        loads ? "still loads" : "refuses"),
            reinstall};
}

Check check_file(std::string_view name, const std::string& path, int use) {
    if (access(path.c_str(), use) == 0) return {Level::ok, name, path};
    return {Level::failed, name, fail_call(use == X_OK ? "run" : "read", path).value().message,
            reinstall};
}

}  // namespace

Checks check_installation(const Patient& patient) {
    const auto& line = patient.site.spank_line;
    return {patient.slurm ? Check{Level::ok, "slurm", "Slurm " + patient.slurm->text()}
                          : Check{Level::failed, "slurm",
                                  "neither 'slurmd -V' nor 'sinfo -V' gives a version",
                                  "Install Slurm, or add its folders to PATH."},
            check_plugin(patient, "gather-plugin", std::string(gather_file),
                         patient.uses_gather_plugin(), true),
            check_plugin(patient, "spank-plugin", line ? line->words[1] : std::string(spank_file),
                         line.has_value(), false),
            check_file("library", patient.installed.library, R_OK),
            check_file("helper", patient.installed.helper, X_OK)};
}

}  // namespace highwater::doctor
