// The commands. Each is defined in the folder of its name, and listed in main.cpp.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>

#include "common/base/result.hpp"

namespace highwater::cli {

// The exit status. A command that returns an Error gets `error`, and its message goes to stderr,
// made printable, after "highwater: ". The message is one sentence: the cause; then the cure.
enum class Status { fine = 0, finding = 1, error = 2 };

// Runs a command once its options have been parsed.
using Action = std::function<Result<Status>()>;

// Each gives `command` its description, options and examples.
Action declare_show(CLI::App& command);
Action declare_top(CLI::App& command);
Action declare_plot(CLI::App& command);
Action declare_backtest(CLI::App& command);
Action declare_advise(CLI::App& command);
Action declare_waste(CLI::App& command);
Action declare_metrics(CLI::App& command);
Action declare_cgroups(CLI::App& command);
Action declare_leak(CLI::App& command);
Action declare_doctor(CLI::App& command);

// `words` are the command to run and its arguments, and end with a null.
Action declare_run(CLI::App& command, char* const* words);

// How many of the program's words are ours to parse. That is all of them, unless `run` is given a
// command, whose words must reach it untouched.
int words_before_command(int count, const char* const* words);

}  // namespace highwater::cli
