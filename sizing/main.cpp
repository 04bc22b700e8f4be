// highwater-sizing talks to slurmctld and slurmdbd for the plugins, which start it as one of:
//
//   retry JOB UID GID NODE DIR RETRIES POLICY SLURM_CONF
//       From the Epilog. Writes a line for the log to descriptor 3.
//   choose NAME NODES CPUS TASKS OPTION
//       From sbatch. Prints the size and then a line for the user, or only why there is no size.

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <span>

#include "common/base/environment.hpp"
#include "common/base/file.hpp"
#include "common/base/program.hpp"
#include "common/kernel/detach.hpp"
#include "common/render/format.hpp"
#include "common/render/sizing_text.hpp"
#include "sizing/choose.hpp"
#include "sizing/retry.hpp"

namespace highwater {
namespace {

using Words = std::span<const char* const>;

std::uint32_t number_in(const char* word) { return parse_number<std::uint32_t>(word).value(); }

int run_retry(Words words) {
    constexpr int report = 3;
    constexpr unsigned longest_seconds = 600;
    if (!detach(report, "highwater-retry") || fcntl(report, F_SETFD, FD_CLOEXEC) != 0) return 1;
    alarm(longest_seconds);
    if (*words[7] != '\0') setenv("SLURM_CONF", words[7], 1);

    const std::string line = retry({number_in(words[0]), number_in(words[1]), number_in(words[2]),
                                    words[3], words[4], number_in(words[5]), policy_in(words[6])});
    return write_all(report, printable(line, Charset::ascii), "the report") ? 0 : 1;
}

int run_choose(Words words) {
    const JobShape shape{std::max(1U, number_in(words[1])), number_in(words[2]),
                         number_in(words[3])};
    const MemoryOption request = memory_options_in({words[4]}).at(0);
    if (const auto sizing = choose(words[0], shape, request)) {
        fmt::print("{}\n{}\n", mem_option_text(sizing->option.size), sizing_text(*sizing, request));
    } else {
        fmt::print("{}\n", printable(sizing.error().message, Charset::ascii));
    }
    return 0;
}

}  // namespace
}  // namespace highwater

int main(int count, char** arguments) try {
    using namespace highwater;
    const std::string path = environment("PATH").value_or(default_path);
    setenv("PATH", (path + ":" HIGHWATER_SLURM_PREFIX "/bin").c_str(), 1);

    const Words words(arguments, static_cast<std::size_t>(count));
    const std::string_view role = count > 1 ? words[1] : "";
    if (role == "retry" && count == 10) return run_retry(words.subspan(2));
    if (role == "choose" && count == 7) return run_choose(words.subspan(2));
    std::fputs("highwater-sizing " HIGHWATER_VERSION " is run by the plugins of that version.\n",
               stderr);
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
