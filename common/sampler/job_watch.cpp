#include "common/sampler/job_watch.hpp"

#include <algorithm>

#include "common/base/file.hpp"
#include "common/kernel/slurm_cgroups.hpp"

namespace highwater {
namespace {

Moment without(Moment moment, const Breakdown& stepd) {
    moment.held.anonymous = moment.held.anonymous - stepd.anonymous;
    moment.held.kernel = moment.held.kernel - stepd.kernel;
    return moment;
}

}  // namespace

JobWatch::JobWatch(const CgroupPath& path, const Sample& start) : job_(path, start) {
    job_.disregard_past();
}

void JobWatch::read(bool own_step_changed) {
    if (own_step_changed || job_.changed()) job_.read();
}

void JobWatch::judge(const Sample& now, Bytes own_movement) {
    const auto update = job_.judge(now, own_movement >= mib(1) ? Trust::all : Trust::only_certain);
    if (now.time >= may_weigh_at_) weigh_stepds(now.time);
    if (update && update->spike) timeline_.add(without(*update->spike, stepd_at_peak_));
    if (job_.measured()) {
        timeline_.add(without({now.wall, job_.latest().memory.held}, stepd_at_peak_));
    }
}

// With a hundred steps this is a hundred readings in each of them, so it is done only when the
// peak has risen, and the more seldom the more steps there are.
void JobWatch::weigh_stepds(Clock::time_point now) {
    const Bytes peak = job_.estimator().need().estimate;
    if (peak <= peak_when_weighed_ + std::max(kib(512), peak / 100)) return;

    const auto stepds = stepd_cgroups(job_.path());
    Breakdown sum;
    for (const CgroupPath& stepd : stepds) {
        if (const auto reading = open_cgroup(stepd)->memory()) {
            sum.anonymous += reading->held.anonymous;
            sum.kernel += reading->held.kernel;
        }
    }
    if (sum.need() > Bytes{}) stepd_at_peak_ = sum;
    peak_when_weighed_ = peak;
    may_weigh_at_ = now + 200ms * stepds.size();
}

void JobWatch::read_details() {
    job_.read_details();
    weigh_stepds(Clock::now());
    if (auto stat = read_file(job_.path().memory + "/memory.stat")) memory_stat_ = std::move(*stat);
}

std::optional<Need> JobWatch::need() const {
    if (!job_.measured()) return std::nullopt;
    const Need all = job_.estimator().need();
    return Need{all.estimate - stepd(), all.low - stepd(), *all.high - stepd()};
}

std::optional<Bytes> JobWatch::limit() const {
    return job_.details().limit.value_or(Limit::unlimited()).bytes;
}

void JobWatch::describe(Record& record) const {
    record.cgroup = job_.path().memory;
    record.memory_stat = memory_stat_;
    record.usage = job_.usage();
    if (!job_.measured()) return;

    Usage& usage = record.usage;
    record.stepd = stepd();
    usage.need = need();
    usage.peak = without(*usage.peak, stepd_at_peak_);
    usage.latest = without(*usage.latest, stepd_at_peak_);
    Timeline timeline = timeline_;
    timeline.add(*usage.peak);
    usage.timeline = timeline.points();
}

}  // namespace highwater
