#include "cli/metrics/cgroup_metrics.hpp"
#include "cli/metrics/job_metrics.hpp"
#include "cli/node/probe_use.hpp"
#include "cli/node/site.hpp"
#include "cli/options.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/shell/terminal.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/render/prometheus.hpp"

namespace highwater::cli {
namespace {

std::string own_metrics() {
    const auto now = std::chrono::floor<std::chrono::seconds>(wall_now().time_since_epoch());
    const ProbeUse probe = probe_use(this_site().settings);
    return gauge("build_info", "The version of Highwater.",
                 {{1, {{"version", HIGHWATER_VERSION}}}}) +
           gauge("collected_timestamp_seconds", "When these metrics were read.",
                 {{in_seconds(now)}}) +
           gauge("probe_active",
                 "1 while the kernel probe measures peaks, and 0 while they are inferred.",
                 {{probe.active ? 1.0 : 0.0, {{"reason", probe.reason}}}}) +
           gauge("switched_off", "1 while the off switch keeps new steps from being sampled.",
                 {{exists(off_switch) ? 1.0 : 0.0}});
}

struct MetricsOptions {
    std::optional<std::string> output;
    std::size_t max_jobs = 100;
    std::optional<std::string> dir;
};

std::optional<std::size_t> parse_max_jobs(std::string_view text) {
    const auto count = parse_number<std::size_t>(text);
    return count <= 10'000U ? count : std::nullopt;
}

Result<Status> run_metrics(const MetricsOptions& options) {
    const Node node = Node::here(state_folder(options.dir));
    const auto jobs = running_jobs(node);
    if (!jobs) return fail(jobs.error());

    std::string text =
        own_metrics() + running_metrics(*jobs, options.max_jobs) + ended_metrics(node.dir);
    const cgroups::Node cgroups;
    if (const auto visible = check_visible(cgroups.hierarchies, cgroups.processes)) {
        text += audit_metrics(audit(cgroups));
    } else {
        complain(visible.error().message);
    }

    // node_exporter runs as a user of its own.
    return write_output(options.output, text, 0644).map([] { return Status::fine; });
}

}  // namespace

Action declare_metrics(CLI::App& command) {
    command.description("This node's jobs as Prometheus text");
    command.footer(
        "Examples:\n"
        "  highwater metrics\n"
        "  highwater metrics -o /var/lib/prometheus/node-exporter/highwater.prom");
    const auto options = std::make_shared<MetricsOptions>();
    add_text(command, "-o,--output", options->output,
             "Replace this file atomically (default stdout)")
        ->type_name("FILE");
    add_parsed(command, "--max-jobs", options->max_jobs,
               "Give series only to so many jobs, fullest first (default 100)", parse_max_jobs,
               "give a number from 0 to 10000")
        ->type_name("COUNT");
    add_dir(command, options->dir);
    return [options] { return run_metrics(*options); };
}

}  // namespace highwater::cli
