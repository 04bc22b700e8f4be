#include "common/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/base/text.hpp"

namespace highwater {
namespace {

using Text = std::string_view;

template <class T, class U>
bool set_within(T& setting, const std::optional<U>& value, U least, U most) {
    if (!value || *value < least || *value > most) return false;
    setting = static_cast<T>(*value);
    return true;
}

bool set_time(Milliseconds& setting, Text text, Milliseconds least, Milliseconds most) {
    return set_within(setting, parse_duration(text), least, most);
}

bool set_flag(bool& setting, Text text) {
    const std::string word = lower_case(text);
    const bool yes = word == "yes" || word == "on" || word == "true" || word == "1";
    const bool no = word == "no" || word == "off" || word == "false" || word == "0";
    if (yes || no) setting = yes;
    return yes || no;
}

bool set_percent(unsigned& setting, Text text, int most) {
    if (text.ends_with('%')) text.remove_suffix(1);
    return set_within(setting, parse_number<int>(text), 0, most);
}

bool set_reporting(Reporting& setting, Text text) {
    if (bool all = false; set_flag(all, text)) {
        setting = all ? Reporting::all : Reporting::none;
        return true;
    }
    if (lower_case(text) != "wasteful") return false;
    setting = Reporting::wasteful;
    return true;
}

bool set_folder(std::string& setting, Text text) {
    while (text.ends_with('/')) text.remove_suffix(1);
    if (!text.starts_with('/')) return false;
    setting = text;
    return true;
}

struct Key {
    Text name;
    Text form;
    bool (*set)(Settings&, Text);
};

constexpr std::array setting_keys{
    Key{"interval", "a time from 5ms to 1h",
        [](Settings& s, Text v) {
            return set_time(s.interval, v, 5ms, 1h) && set_time(s.idle_interval, v, 5ms, 1h);
        }},
    Key{"min_interval", "a time from 5ms to 1h",
        [](Settings& s, Text v) { return set_time(s.min_interval, v, 5ms, 1h); }},
    Key{"pss", "yes or no", [](Settings& s, Text v) { return set_flag(s.pss, v); }},
    Key{"gpus", "yes or no", [](Settings& s, Text v) { return set_flag(s.gpus, v); }},
    Key{"probe", "auto or no",
        [](Settings& s, Text v) { return set_flag(s.probe, lower_case(v) == "auto" ? "yes" : v); }},
    Key{"dir", "an absolute path", [](Settings& s, Text v) { return set_folder(s.dir, v); }},
    Key{"archive", "an absolute path",
        [](Settings& s, Text v) { return set_folder(s.archive, v); }},
    Key{"history", "an absolute path",
        [](Settings& s, Text v) { return set_folder(s.history, v); }},
    Key{"keep_history", "a time from 1d to 3650d",
        [](Settings& s, Text v) { return set_time(s.keep.history, v, 24h, 3650 * 24h); }},
    Key{"keep_jobs", "a number from 1 to 1000000",
        [](Settings& s, Text v) {
            return set_within(s.keep.jobs, parse_number<int>(v), 1, 1'000'000);
        }},
    Key{"keep_age", "a time from 1s to 365d",
        [](Settings& s, Text v) { return set_time(s.keep.age, v, 1s, 365 * 24h); }},
    Key{"keep_size", "a size from 64K to 1T",
        [](Settings& s, Text v) {
            return set_within(s.keep.size, parse_size(v), kib(64), gib(1024));
        }},
    Key{"headroom", "a percentage from 0 to 1000",
        [](Settings& s, Text v) { return set_percent(s.headroom_percent, v, 1000); }},
    Key{"report", "yes, no or wasteful",
        [](Settings& s, Text v) { return set_reporting(s.report, v); }},
    Key{"wasteful_percent", "a percentage from 0 to 100",
        [](Settings& s, Text v) { return set_percent(s.wasteful.percent, v, 100); }},
    Key{"wasteful_size", "a size such as 128M or 4G",
        [](Settings& s, Text v) {
            return set_within(s.wasteful.size, parse_size(v), Bytes{}, Bytes::max());
        }},
    Key{"retries", "a number from 0 to 20",
        [](Settings& s, Text v) { return set_within(s.retries, parse_number<int>(v), 0, 20); }},
    Key{"trace", "an absolute path", [](Settings& s, Text v) { return set_folder(s.trace, v); }},
    Key{"heapwatch", "a time from 1s to 1d, or 0 for off",
        [](Settings& s, Text v) {
            return set_time(s.heapwatch, v, 0s, 0s) || set_time(s.heapwatch, v, 1s, 24h);
        }},
};

// Slurm matches its options as substrings, in any case.
bool is_slurms_own(Text token) {
    constexpr std::array<Text, 5> options{"noshare", "usepss", "overmemorykill", "disablegpuacct",
                                          "no_file_cache"};
    const std::string key = lower_case(take_until(token, '='));
    return std::ranges::any_of(options,
                               [&](Text option) { return key.find(option) != std::string::npos; });
}

void expand_node(std::string& path, Text node) {
    for (auto at = path.find("%n"); at != std::string::npos; at = path.find("%n", at)) {
        path.replace(at, 2, node);
        at += node.size();
    }
}

}  // namespace

Result<> apply_setting(Settings& settings, Text token) {
    Text value = token;
    const std::string name = lower_case(trim(take_until(value, '=')));
    const auto* key = std::ranges::find(setting_keys, name, &Key::name);
    if (key == setting_keys.end()) {
        std::vector<std::string> names(setting_keys.size());
        std::ranges::transform(setting_keys, names.begin(), &Key::name);
        return fail(fmt::format("ignoring the unknown setting '{}'; the settings are {}", token,
                                joined(names, ", ")));
    }
    if (!key->set(settings, trim(value))) {
        return fail(fmt::format("ignoring '{}' and using the default; {} takes {}", token,
                                key->name, key->form));
    }
    return {};
}

std::vector<Error> apply_gather_params(Settings& settings, Text params) {
    std::vector<Error> errors;
    for (const Text token : split(params, ',')) {
        if (is_slurms_own(token)) continue;
        if (auto applied = apply_setting(settings, token); !applied) {
            errors.push_back(std::move(applied.error()));
        }
    }
    return errors;
}

Settings for_node(Settings settings, Text node) {
    expand_node(settings.dir, node);
    expand_node(settings.archive, node);
    expand_node(settings.trace, node);
    return settings;
}

}  // namespace highwater
