// cli_filter/highwater: lowers the request of a job that has --mem-auto. It runs as the user, in
// sbatch, salloc and srun, and never stops a submission.

#include <slurm/slurm_version.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/slurm/work_name.hpp"
#include "plugins/barrier.hpp"
#include "plugins/slurm_options.hpp"

namespace highwater {
namespace {

// The program waits 2 s for slurmdbd. This is for a home folder that hangs.
constexpr Milliseconds sizing_patience = 5s;

// sbatch names a job after its script only later. getopt has just stopped at that word.
std::string job_name(const SlurmOptions& options) {
    if (auto name = options.given("job-name")) return *name;
    const std::string command_line = text_of("/proc/self/cmdline");
    std::string_view words = command_line;
    for (int skipped = 0; skipped < optind; ++skipped) take_until(words, '\0');
    return std::filesystem::path(take_until(words, '\0')).filename();
}

// Of a range, its start.
std::optional<std::uint32_t> count(const SlurmOptions& options, const char* name) {
    const std::string text = options.given(name).value_or("");
    return parse_number<std::uint32_t>(text.substr(0, text.find('-')));
}

// Returns what to tell the user. The error says why the request stands.
Result<std::string> lower_request(const SlurmOptions& options) {
    const bool needs_retry = submission().sizing == AutoSizing::with_retry || !options.of_sbatch();
    const std::string obstacle = needs_retry ? options.retry_obstacle() : "";
    if (!obstacle.empty()) return fail(obstacle);
    if (options.given("clusters")) return fail("the job may go to another cluster");

    const auto request = options.request();
    if (!request) return fail("it takes a size in either --mem or --mem-per-cpu to start from");
    const auto nodes = count(options, "nodes").value_or(1);
    const auto tasks =
        count(options, "ntasks").value_or(nodes * count(options, "ntasks-per-node").value_or(1));
    const auto cpus = tasks * count(options, "cpus-per-task").value_or(1);

    const std::string name(work_name(job_name(options), options.given("comment").value_or("")));
    const auto answer =
        output_lines({{HIGHWATER_SIZING, "choose", name, std::to_string(nodes),
                       std::to_string(cpus), std::to_string(tasks), option_text(*request)},
                      sizing_patience});
    if (!answer) return fail(answer.error());
    if (answer->size() < 2) return fail(answer->at(0));
    if (const auto size = parse_size(answer->front()); size > Bytes{} && size < request->size) {
        options.set_request({request->per, *size});
        if (needs_retry) submission().retry.before = request->size;
    }
    return answer->back();
}

void filter(const SlurmOptions& options, int component) {
    submission().filtered = true;
    submission().retry.before.reset();
    if (submission().sizing == AutoSizing::no) return;
    const Result<std::string> said =
        component == 0 ? lower_request(options) : fail("this is a later component of the job");
    slurm_info("highwater: --mem-auto: %s%s", said ? "" : "the request stands, as ",
               said ? said->c_str() : said.error().message.c_str());
}

}  // namespace
}  // namespace highwater

using highwater::slurm::Options;

HIGHWATER_EXPORT const char plugin_name[] = "Highwater's --mem-auto";
HIGHWATER_EXPORT const char plugin_type[] = "cli_filter/highwater";
HIGHWATER_EXPORT const std::uint32_t plugin_version = SLURM_VERSION_NUMBER;

HIGHWATER_EXPORT int init() noexcept { return 0; }
HIGHWATER_EXPORT int fini() noexcept { return 0; }

HIGHWATER_EXPORT int cli_filter_p_setup_defaults(Options* /*options*/, bool /*early*/) noexcept {
    return 0;
}

HIGHWATER_EXPORT int cli_filter_p_pre_submit(Options* options, int component) noexcept {
    using namespace highwater;
    return catch_exceptions("pre_submit", [&] { filter(SlurmOptions(options), component); });
}

HIGHWATER_EXPORT int cli_filter_p_post_submit(int /*component*/, std::uint32_t /*job*/,
                                              std::uint32_t /*step*/) noexcept {
    return 0;
}
