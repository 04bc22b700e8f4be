// Slurm's configuration files, read from the disk, so that no daemon has to be up.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace highwater {

struct ConfigLine {
    std::string file;
    std::size_t number = 0;
    std::vector<std::string> words;  // never empty; without the comment
};

struct Config {
    std::vector<ConfigLine> lines;  // with each included file in place of its include line
    std::vector<Error> problems;    // files that could not be read

    // The last "Key=value" with this key, in any case.
    [[nodiscard]] std::optional<std::string> value(std::string_view key) const;
};

// Reads slurm.conf, cgroup.conf or plugstack.conf.
Config read_config(const std::string& path);

// SLURM_CONF; else the file under the prefix of the Slurm in PATH; else the first of the usual
// places that has one, the configless cache among them; else the one that slurmctld names.
std::optional<std::string> find_slurm_conf();

// `name` if it is absolute, else the file of that name in the folder of `file`.
std::string beside(const std::string& file, const std::string& name);

}  // namespace highwater
