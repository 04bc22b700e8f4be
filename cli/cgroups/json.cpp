#include "cli/shell/json.hpp"

#include "cli/cgroups/report.hpp"
#include "common/base/text.hpp"

namespace highwater::cgroups {
namespace {

using Json = cli::json::Value;
using cli::json::or_null;

Json json_of(const Leftover& leftover) {
    const JobCgroups& job = leftover.cgroups;
    const Contents& contents = leftover.contents;
    Json folders = Json::array();
    for (const JobFolder& folder : job.folders) folders.push_back(folder.path);
    Json processes = Json::array();
    for (const cli::Process& each : leftover.survivors) {
        processes.push_back({{"pid", each.pid}, {"name", each.name}});
    }
    return {{"job_id", or_null(parse_number(job.job))},
            {"sluid", job.has_sluid() ? Json(job.job) : Json()},
            {"node", or_null(job.node)},
            {"state", state_text(leftover.state)},
            {"kept_because", or_null(leftover.kept_because)},
            {"controllers", leftover.controllers},
            {"age_seconds", contents.known_age() ? Json(contents.age / 1s) : Json()},
            {"age_is_exact", contents.age_is_exact},
            {"processes", contents.unreadable ? Json() : processes},
            {"pinned_bytes", contents.pinned ? Json(contents.pinned->count) : Json()},
            {"folders", folders}};
}

}  // namespace

std::string report_json(const Audit& found) {
    Json leftovers = Json::array();
    for (const Leftover& each : found.leftovers) leftovers.push_back(json_of(each));
    return cli::json::text({{"stale", found.count(State::stale)},
                            {"removed", found.count(State::removed)},
                            {"uncertain", found.count(State::uncertain)},
                            {"live_jobs", found.live_jobs},
                            {"dying_cgroups", or_null(found.dying)},
                            {"leftovers", leftovers}});
}

}  // namespace highwater::cgroups
