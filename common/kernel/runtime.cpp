#include "common/kernel/runtime.hpp"

#include <algorithm>
#include <array>

#include "common/base/text.hpp"

namespace highwater {
namespace {

// Each but the name is a list with spaces between its words. A word that ends in * is a prefix.
struct Runtime {
    std::string_view name;
    std::string_view size_options;        // they size the heap, or run no program at all
    std::string_view options_with_value;  // the word after one of these is not yet the program
    std::string_view option_variables;    // they hold further options
    std::string_view size_variables;
};

// probe/probe.bpf.c has the same names.
constexpr std::array<Runtime, 3> runtimes{{
    {"java", "-Xmx* -XX:MaxHeapSize=* -XX:MaxRAM=* -XX:-UseContainerSupport -version --version",
     "-cp -classpath --class-path -p --module-path --add-modules --add-opens --add-exports",
     "JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS", ""},
    {"node", "--max-old-space-size=* --max_old_space_size=* --max-heap-size=* -v --version",
     "-r --require --import", "NODE_OPTIONS", ""},
    {"dotnet", "--version --info", "", "", "DOTNET_GCHeapHardLimit COMPlus_GCHeapHardLimit"},
}};

bool is_among(std::string_view word, std::string_view list) {
    return std::ranges::any_of(split(list, ' '), [&](std::string_view listed) {
        return listed.ends_with('*') ? word.starts_with(take_until(listed, '*')) : word == listed;
    });
}

// An option that comes after the program's name is the program's, and the runtime ignores it.
bool has_size_option(const Runtime& runtime, std::string_view words, char separator) {
    bool is_value = false;
    for (const std::string_view word : split(words, separator)) {
        if (is_among(word, runtime.size_options)) return true;
        if (!is_value && !word.starts_with('-') && !word.starts_with('@')) break;
        is_value = is_among(word, runtime.options_with_value);
    }
    return false;
}

}  // namespace

bool is_runtime(std::string_view name) {
    return std::ranges::find(runtimes, name, &Runtime::name) != runtimes.end();
}

bool heap_follows_limit(std::string_view name, std::string_view arguments,
                        std::string_view environment) {
    const auto* const runtime = std::ranges::find(runtimes, name, &Runtime::name);
    take_until(arguments, '\0');
    if (runtime == runtimes.end() || has_size_option(*runtime, arguments, '\0')) return false;

    return std::ranges::none_of(split(environment, '\0'), [&](std::string_view value) {
        const std::string_view variable = take_until(value, '=');
        return is_among(variable, runtime->size_variables) ||
               (is_among(variable, runtime->option_variables) &&
                has_size_option(*runtime, value, ' '));
    });
}

}  // namespace highwater
