#include "common/slurm/config.hpp"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "common/base/environment.hpp"
#include "common/base/file.hpp"
#include "common/base/program.hpp"
#include "common/base/text.hpp"

namespace highwater {
namespace {

// Slurm allows white space around "=", and quotes around a value.
std::vector<std::string> words_of(std::string_view line) {
    std::vector<std::string> words;
    bool quoted = false;
    bool gap = true;
    for (const char letter : line) {
        if (letter == '"') {
            quoted = !quoted;
        } else if (!quoted && (letter == ' ' || letter == '\t')) {
            gap = true;
        } else {
            if (words.empty() || (gap && letter != '=' && !words.back().ends_with('='))) {
                words.emplace_back();
            }
            words.back() += letter;
            gap = false;
        }
    }
    return words;
}

// Takes one line, with those that a trailing backslash joins to it, and counts them.
std::string take_line(std::string_view& text, std::size_t& number) {
    std::string joined;
    while (!text.empty()) {
        ++number;
        std::string_view line = take_until(text, '\n');
        line = take_until(line, '#');
        if (!trim(line).ends_with('\\')) return std::string(trim(joined.append(line)));
        joined.append(line.substr(0, line.rfind('\\')));
    }
    return joined;
}

// plugstack.conf takes patterns, and one that matches nothing is no mistake.
std::vector<std::string> matching_files(const std::string& pattern) {
    if (pattern.find_first_of("*?[") == std::string::npos) return {pattern};
    glob_t found{};
    std::vector<std::string> files;
    if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
        files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    }
    globfree(&found);
    return files;
}

// NOLINTNEXTLINE(misc-no-recursion): includes nest, and `reading` stops a loop.
void read_into(Config& config, const std::string& path, std::vector<std::string> reading) {
    constexpr std::size_t deepest = 16;
    if (reading.size() > deepest || std::ranges::find(reading, path) != reading.end()) {
        config.problems.push_back({path + " includes itself", ELOOP});
        return;
    }
    reading.push_back(path);
    const auto file = read_file(path);
    if (!file) {
        config.problems.push_back(file.error());
        return;
    }
    std::size_t number = 0;
    for (std::string_view text = *file; !text.empty();) {
        ConfigLine line{path, number + 1, {}};
        line.words = words_of(take_line(text, number));
        if (line.words.size() == 2 && lower_case(line.words[0]) == "include") {
            std::string name = line.words[1];
            if (const auto at = name.find("%c"); at != std::string::npos) {
                name.replace(at, 2, lower_case(config.value("ClusterName").value_or("")));
            }
            for (const auto& each : matching_files(beside(path, name))) {
                read_into(config, each, reading);
            }
        } else if (!line.words.empty()) {
            config.lines.push_back(std::move(line));
        }
    }
}

}  // namespace

std::optional<std::string> Config::value(std::string_view key) const {
    const std::string wanted = lower_case(key);
    std::optional<std::string> last;
    for (const ConfigLine& line : lines) {
        for (std::string_view word : line.words) {
            if (lower_case(take_until(word, '=')) == wanted) last = word;
        }
    }
    return last;
}

Config read_config(const std::string& path) {
    Config config;
    read_into(config, path, {});
    return config;
}

std::optional<std::string> find_slurm_conf() {
    if (auto named = environment("SLURM_CONF")) return named;

    // Slurm's own default is compiled in: PREFIX/etc, unless it was configured otherwise.
    std::vector<std::string> places;
    const auto scontrol = find_program("scontrol");
    if (scontrol) {
        const std::string prefix = std::filesystem::path(*scontrol).parent_path().parent_path();
        places = {prefix + "/etc/slurm.conf", prefix + "/etc/slurm/slurm.conf"};
    }
    places.insert(places.end(), {"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf",
                                 "/usr/local/etc/slurm.conf", "/opt/slurm/etc/slurm.conf",
                                 "/run/slurm/conf/slurm.conf"});
    if (const auto found = std::ranges::find_if(places, exists); found != places.end())
        return *found;

    // Only now is the controller asked. Its path is mostly that of every host.
    std::optional<std::string> path;
    std::ignore = for_each_line({{"scontrol", "show", "config"}, 5s}, [&](std::string_view line) {
        if (trim(take_until(line, '=')) == "SLURM_CONF") path = trim(line);
    });
    return path && exists(*path) ? path : std::nullopt;
}

std::string beside(const std::string& file, const std::string& name) {
    return name.starts_with('/') ? name : file.substr(0, file.rfind('/') + 1) + name;
}

}  // namespace highwater
