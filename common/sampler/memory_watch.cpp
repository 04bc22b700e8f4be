#include "common/sampler/memory_watch.hpp"

#include <algorithm>
#include <map>

namespace highwater {
namespace {

std::optional<NodeActivity> read_activity(ControlFile& vmstat) {
    const auto text = vmstat.read();
    return text ? parse_vmstat(*text) : std::nullopt;
}

}  // namespace

MemoryWatch::MemoryWatch(CgroupFinder finder, const StepCgroups& cgroups,
                         const std::vector<TaskIdentity>& tasks, const std::string& proc)
    : finder_(std::move(finder)),
      step_path_(cgroups.step_path),
      vmstat_(proc + "/vmstat"),
      start_(begin_sample()),
      job_(cgroups.job, start_),
      step_(cgroups.tasks, start_),
      tasks_read_at_(start_.time) {
    timeline_.add({start_.wall, {}});
    if (tasks.size() < 2) return;

    std::vector<std::optional<std::string>> folders;
    std::map<std::optional<std::string>, int> tasks_in;
    for (const TaskIdentity& task : tasks)
        ++tasks_in[folders.emplace_back(finder_.task_of(task.pid))];
    for (const auto& folder : folders) {
        Task& task = tasks_.emplace_back();
        if (!folder || tasks_in[folder] > 1) continue;
        task.cgroup = std::make_unique<WatchedCgroup>(cgroups.tasks.child(*folder), start_);
    }
    last_task_ = tasks.back().pid;
}

Sample MemoryWatch::begin_sample() {
    const auto node = read_activity(vmstat_);
    return {Clock::now(), wall_now(), {}, node, node};
}

Bytes MemoryWatch::take_sample(std::optional<std::size_t> one_task, bool every_task) {
    Sample now = begin_sample();
    const Breakdown before = step_.latest().memory.held;
    if (now.time - start_.time < 5s) follow_last_task();

    const bool changed = step_.read() && step_.has_news();
    job_.read(changed);
    change_since_tasks_read_ += step_.unjudged_change();

    std::vector<WatchedCgroup*> read;
    const auto read_task = [&](const Task& task) {
        if (task.cgroup) read.emplace_back(task.cgroup.get())->read();
    };

    // What an ending task has given back is no reason to read the others.
    if (one_task) read_task(tasks_[*one_task]);
    if (!read.empty())
        change_since_tasks_read_ = change_since_tasks_read_ - read.front()->unjudged_change();

    if (tasks_.empty() || every_task || tasks_are_due(now.time)) {
        for (const Task& task : tasks_) {
            if (!task.ended) read_task(task);
        }
        change_since_tasks_read_ = {};
        tasks_read_at_ = now.time;
    }

    if (changed || !read.empty() || job_.has_news()) {
        now.node_after = read_activity(vmstat_);
        ++changes_;
    }
    for (WatchedCgroup* task : read) task->judge(now);
    const auto update = step_.judge(now).value_or(Estimator::Update{});
    job_.judge(now, update.moved + distance(before.need(), step_.latest().memory.held.need()));

    if (update.spike) timeline_.add(*update.spike);
    timeline_.add({now.wall, step_.latest().memory.held});
    return update.moved;
}

// The tasks' own peak counters keep what happens in between, so many tasks can be read seldom.
bool MemoryWatch::tasks_are_due(Clock::time_point now) const {
    return change_since_tasks_read_ > kib(512) + kib(32) * tasks_.size() &&
           now - tasks_read_at_ >= 8ms * tasks_.size();
}

// We start when the accounting plugin has been given the last task, and task/cgroup can move that
// task afterwards: up to Slurm 24.11.2, ConstrainCores alone sends it to "task_special".
void MemoryWatch::follow_last_task() {
    if (tasks_.empty() || !tasks_.back().cgroup || tasks_.back().ended) return;
    const auto folder = finder_.task_of(last_task_);
    if (folder != "task_special") return;
    const CgroupPath path = step_.path().child(*folder);
    if (path != tasks_.back().cgroup->path()) {
        tasks_.back().cgroup = std::make_unique<WatchedCgroup>(path, start_);
    }
}

Bytes MemoryWatch::finish_task(std::size_t index) {
    if (tasks_.empty()) {
        step_.read_cpu();
        return sample();
    }
    Task& task = tasks_.at(index);
    task.ended = true;
    if (task.cgroup) task.cgroup->read_cpu();
    return take_sample(index, false);
}

void MemoryWatch::read_cpu() {
    if (tasks_.empty()) step_.read_cpu();
    for (Task& task : tasks_) {
        if (task.cgroup && !task.ended) task.cgroup->read_cpu();
    }
    ++changes_;
}

void MemoryWatch::read_details() {
    step_.read_cpu();
    step_.read_details();
    job_.read_details();
}

const WatchedCgroup* MemoryWatch::task(std::size_t index) const {
    return tasks_.empty() ? &step_ : tasks_.at(index).cgroup.get();
}

Usage MemoryWatch::step_usage() const {
    Usage usage = step_.usage();
    if (usage.peak) {
        Timeline timeline = timeline_;
        timeline.add(*usage.peak);
        usage.timeline = timeline.points();
    }
    return usage;
}

}  // namespace highwater
