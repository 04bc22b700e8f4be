// How a subcommand declares itself. Only main.cpp knows the argument parser.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace highwater::cli {

// The exit status. A command that returns an Error gets `error`, and its message goes to stderr,
// made printable, after "highwater: ". The message is one sentence: the cause; then the cure.
enum class Status { fine = 0, finding = 1, error = 2 };

struct Option {
    std::string names;  // "-o,--output", or for a positional argument "JOB"
    std::string value;  // its name in --help, such as "FILE"; empty for a flag or a positional
    std::string help;
    std::vector<std::string> choices = {};  // if any, the only values allowed
    bool many = false;
    bool required = false;
};

// What the user typed, under each option's last name: "--output" or "JOB".
struct Arguments {
    std::map<std::string, std::vector<std::string>, std::less<>> given;

    [[nodiscard]] bool has(std::string_view name) const;
    [[nodiscard]] std::optional<std::string> value(std::string_view name) const;
    [[nodiscard]] std::vector<std::string> values(std::string_view name) const;
};

struct Command {
    std::string name;
    std::string summary;
    std::vector<Option> options;
    std::string examples;  // lines that end --help
    Result<Status> (*run)(const Arguments&) = nullptr;
};

// Every subcommand, in the order of --help.
std::vector<Command> commands();

}  // namespace highwater::cli
