#include "common/sampler/oom_kills.hpp"

namespace highwater {

void OomKills::read_log() {
    for (OomKill& kill : log_.new_kills()) {
        if (!(kill.victim_cgroup + "/").starts_with(step_)) continue;

        // A limit above the job's is one that Slurm or the site has set for the whole node.
        const std::string limited = kill.limited_cgroup + "/";
        const std::string job = step_.substr(0, step_.rfind('/', step_.size() - 2) + 1);
        OomScope scope = OomScope::node;
        if (limited.starts_with(job)) scope = OomScope::job;
        if (limited.starts_with(step_)) scope = OomScope::step;

        ++logged_;
        if (victims_.size() < most_victims) {
            victims_.push_back({kill.pid, std::move(kill.name), wall_now(), scope, kill.sequence});
        }
    }
}

void OomKills::describe(Usage& usage) const {
    usage.oom_victims = victims_;
    usage.oom_kills = logged_ > counted_.value_or(0) ? logged_ : counted_;
}

}  // namespace highwater
