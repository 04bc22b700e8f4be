// highwater-sizing talks to slurmctld and slurmdbd for the plugins, which start it as one of these.
// slurmstepd passes on no environment, so it adds its SLURM_CONF as a last word.
//
//   retry JOB UID GID NODE NAME killed|failed|out-of-time OPTION SHARE ADVISED POLICY RETRIES
//       From slurmstepd. Writes a line for the log to descriptor 3 once slurmctld has answered, and
//       ends when it has seen to the job's output too.
//   time-left JOB
//       From slurmstepd. Writes the seconds until the job's time limit to descriptor 3, if known.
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

constexpr int report = 3;

bool leave_slurmstepd(Words words) {
    alarm(static_cast<unsigned>(longest_retry / 1s));
    if (*words.back() != '\0') setenv("SLURM_CONF", words.back(), 1);
    return detach(report, "highwater-retry") && fcntl(report, F_SETFD, FD_CLOEXEC) == 0;
}

Trouble trouble_in(std::string_view word) {
    if (word == "killed") return Trouble::killed;
    return word == "out-of-time" ? Trouble::out_of_time : Trouble::failed;
}

int run_time_left(Words words) {
    const auto left = leave_slurmstepd(words) ? time_left(number_in(words[0])) : std::nullopt;
    return left && write_all(report, std::to_string(left->count()), "the report") ? 0 : 1;
}

int run_retry(Words words) {
    constexpr unsigned seconds_for_output = 30;
    if (!leave_slurmstepd(words)) return 1;

    const Outcome outcome = retry({.id = number_in(words[0]),
                                   .uid = number_in(words[1]),
                                   .gid = number_in(words[2]),
                                   .node = words[3],
                                   .name = words[4],
                                   .trouble = trouble_in(words[5]),
                                   .asked = memory_options_in({words[6]}).at(0),
                                   .share = parse_size(words[7]).value(),
                                   .advised = parse_size(words[8]).value(),
                                   .policy = policy_in(words[9]),
                                   .most_retries = number_in(words[10])});
    const auto reported = write_all(report, printable(outcome.line, Charset::ascii), "the report");

    // A rename that came any later might take the next run's output.
    alarm(seconds_for_output);
    if (outcome.output) outcome.output->conclude(printable(outcome.line, Charset::ascii));
    return reported ? 0 : 1;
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
    if (role == "retry" && count == 14) return run_retry(words.subspan(2));
    if (role == "time-left" && count == 4) return run_time_left(words.subspan(2));
    if (role == "choose" && count == 7) return run_choose(words.subspan(2));
    std::fputs("highwater-sizing " HIGHWATER_VERSION " is run by the plugins of that version.\n",
               stderr);
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
