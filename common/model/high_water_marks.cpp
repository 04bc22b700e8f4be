#include "common/model/high_water_marks.hpp"

#include <algorithm>
#include <utility>

namespace highwater {
namespace {

constexpr std::size_t most_exits = 4096;

void add_process(ProcessEvidence& sum, const ProcessMarks& now, const ProcessMarks& scanned) {
    ++sum.count;
    sum.resident += now.peak;
    keep_larger(sum.address_space, now.address_space);
    sum.unbacked += now.unbacked - scanned.unbacked;
    const Bytes size = now.peak - std::max(now.files, scanned.files);
    if (!sum.largest || size > sum.largest->size) sum.largest = {now.pid, now.name, {}, size};
}

void keep_most(ProcessEvidence& kept, const ProcessEvidence& sum, Bytes orphans, WallTime now) {
    keep_larger(kept.resident, sum.resident);
    keep_larger(kept.address_space, sum.address_space);
    keep_larger(kept.count, sum.count);
    keep_larger(kept.orphans, orphans);
    if (sum.unbacked > kept.unbacked) kept.unbacked_at = now;
    keep_larger(kept.unbacked, sum.unbacked);
    if (sum.largest && (!kept.largest || sum.largest->size > kept.largest->size)) {
        kept.largest = sum.largest;
    }
}

}  // namespace

HighWaterMarks::HighWaterMarks(const std::vector<TaskStart>& tasks) : tasks_(tasks.size()) {
    for (std::size_t task = 0; task < tasks.size(); ++task) {
        if (tasks[task].pid != 0) roots_[tasks[task].pid].task = task;
    }
}

bool HighWaterMarks::add(const std::vector<ExitRecord>& exits) {
    if (exits_.size() + exits.size() > most_exits) return false;
    exits_.insert(exits_.end(), exits.begin(), exits.end());
    return true;
}

bool HighWaterMarks::exits_pile_up() const { return exits_.size() > most_exits / 4; }

void HighWaterMarks::add(const ProcessSample& scan) {
    Members living;
    for (const TaskProcesses& task : scan.tasks) {
        for (const ProcessMarks& marks : task.marks) living[marks.pid] = {task.task, marks};
    }
    exits_.insert(exits_.end(), scan.exits.begin(), scan.exits.end());
    update(living, scan.wall);

    for (const ExitRecord& exit : std::exchange(exits_, {})) {
        living.erase(exit.process.pid);
        roots_.erase(exit.process.pid);
    }
    scanned_ = std::move(living);
}

void HighWaterMarks::update(WallTime now) { update({}, now); }

void HighWaterMarks::update(const Members& living, WallTime now) {
    Members members = living;
    members.insert(scanned_.begin(), scanned_.end());
    members.insert(roots_.begin(), roots_.end());

    // A parent mostly outlives its children, so going backwards finds it before them.
    Bytes orphans;
    for (std::size_t index = exits_.size(); index-- > 0;) {
        const ExitRecord& exit = exits_[index];
        auto known = members.find(exit.process.pid);
        if (known == members.end()) known = members.find(exit.parent);
        if (known == members.end()) {
            if (exit.orphan) orphans += exit.process.peak;
            continue;
        }

        // Each thread has a record, with the peak of its whole process but only its own writes.
        Member& member =
            members.try_emplace(exit.process.pid, Member{known->second.task, {}}).first->second;
        const Bytes unbacked = member.marks.unbacked + exit.process.unbacked;
        const Bytes files = member.marks.files;
        const Bytes address_space =
            std::max(member.marks.address_space, exit.process.address_space);
        if (exit.process.peak >= member.marks.peak) member.marks = exit.process;
        member.marks.address_space = address_space;
        member.marks.unbacked = unbacked;
        member.marks.files = files;
    }

    ProcessEvidence step;
    std::vector<ProcessEvidence> tasks(tasks_.size());
    for (const auto& [pid, member] : members) {
        const auto scanned = scanned_.find(pid);
        const ProcessMarks before =
            scanned != scanned_.end() ? scanned->second.marks : ProcessMarks{};
        add_process(step, member.marks, before);
        if (member.task < tasks.size()) add_process(tasks[member.task], member.marks, before);
    }
    keep_most(step_, step, orphans, now);
    for (std::size_t task = 0; task < tasks.size(); ++task) {
        keep_most(tasks_[task], tasks[task], orphans, now);
    }
}

}  // namespace highwater
