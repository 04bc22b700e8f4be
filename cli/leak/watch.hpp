// Samples a daemon, through its restarts, until there is a verdict or the time is up.
#pragma once

#include "cli/leak/diagnosis.hpp"

namespace highwater::leak {

struct WatchOptions {
    std::string process = "slurmd";  // a name or a pid
    Milliseconds interval = 10s;
    std::optional<Milliseconds> duration;  // by default, until it is steady or leaking
    bool once = false;
    std::optional<std::string> save;
    std::optional<std::uint64_t> jobs;
    std::optional<std::string> jobs_command;
    std::optional<std::string> dir;
};

struct NamedSamples {
    std::string subject;  // a file, or such as "slurmd (pid 812)"
    std::vector<Sample> samples;
};

// The samples include those that the file of `options.save` had. Progress goes to stderr.
Result<NamedSamples> watch(const WatchOptions& options, const Criteria& criteria);

}  // namespace highwater::leak
