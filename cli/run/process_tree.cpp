#include "cli/run/process_tree.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/base/text.hpp"
#include "common/kernel/proc.hpp"

namespace highwater::run {
namespace {

// The CPU clock of a process that is running moves only at the scheduler's tick.
constexpr Milliseconds longest_tick = 10ms;

bool is_at_work(const Process& process, Clock::time_point now) {
    return process.now.running || now - process.ran_at <= longest_tick;
}

// Fields go by their numbers in proc(5), where the one after the name is the third.
std::optional<ProcessReading> parse_stat(std::string_view text) {
    const auto open = text.find('(');
    const auto close = text.rfind(')');
    if (close == std::string_view::npos || open > close) return std::nullopt;
    const auto fields = split(text.substr(close + 1), ' ');
    if (fields.size() < 26) return std::nullopt;
    const auto field = [&](std::size_t number) {
        return parse_number(fields[number - 3]).value_or(0);
    };

    constexpr std::uint64_t fork_no_exec = 0x40;  // PF_FORKNOEXEC
    ProcessReading reading;
    reading.name = text.substr(open + 1, close - open - 1);
    reading.running = fields[0] == "R";
    reading.parent = static_cast<pid_t>(field(4));
    reading.only_forked = (field(9) & fork_no_exec) != 0;
    reading.faults = field(10);
    reading.reaped_faults = field(11);
    reading.threads = field(20);
    reading.family = field(28);
    return reading;
}

void add_status(ProcessReading& reading, std::string_view text) {
    const Counters status(text);
    reading.has_memory = status.bytes("RssAnon").has_value();
    reading.anonymous = status.total({"RssAnon"});
    reading.shared = status.total({"RssShmem"});
    reading.files = status.total({"RssFile"});
    reading.peak = status.total({"VmHWM"});
    reading.page_tables = status.total({"VmPTE"});
    reading.swap = status.total({"VmSwap"});
    reading.locked = status.total({"VmLck"});
    reading.huge_pages = status.total({"HugetlbPages"});
    reading.address_space = status.total({"VmPeak"});
}

// Missing once the process has been reaped. The faults are read after the sizes, so that they
// cover all that the sizes show. If that took long, the sizes may no longer show what the faults
// did, and are read again.
std::optional<ProcessReading> read_process(Process& process) {
    const Clock::time_point began = Clock::now();
    std::string status = process.status.read().value_or("");
    auto reading = parse_stat(process.stat.read().value_or(""));
    if (!reading) return std::nullopt;
    if (reading->faults != process.now.faults && Clock::now() - began > one_instant) {
        status = process.status.read().value_or("");
    }
    add_status(*reading, status);

    // If the first thread has left before the others, only they show the memory.
    if (!reading->has_memory && reading->threads > 1) {
        const std::string threads = proc_path(process.pid, "task/");
        const auto names = names_in(threads);
        for (auto name = names.begin(); name != names.end() && !reading->has_memory; ++name) {
            add_status(*reading, text_of(threads + *name + "/status"));
        }
    }

    // This file is closed to us for a setuid program, and for any process as it exits.
    const std::string io = process.io.read().value_or("");
    reading->io = parse_process_io(io).value_or(process.now.io);
    reading->written_to_disk =
        Counters(io).bytes("write_bytes").value_or(process.now.written_to_disk);
    return reading;
}

}  // namespace

std::string proc_path(pid_t pid, std::string_view file) {
    return fmt::format("/proc/{}/{}", pid, file);
}

Process::Process(pid_t id, bool is_descendant)
    : pid(id),
      descendant(is_descendant),
      stat(proc_path(id, "stat")),
      status(proc_path(id, "status")),
      io(proc_path(id, "io")),
      children(proc_path(id, fmt::format("task/{}/children", id))) {
    now.running = true;  // so that it is read
    if (clockid_t clock = 0; clock_getcpuclockid(id, &clock) == 0) cpu_clock = clock;
}

// A child that another process has just adopted can show in that one an update late. One that
// nobody waits for never does, so nothing is expected for longer than that.
std::uint64_t ProcessTree::Reaped::news_in(std::uint64_t jump) {
    const std::uint64_t rest = rise(overdue_, jump);
    overdue_ = rise(rest, expected_);
    return rise(std::exchange(expected_, 0), rest);
}

void ProcessTree::Jumps::add(const ProcessReading& before, const ProcessReading& now) {
    reaped_faults += rise(before.reaped_faults, now.reaped_faults);
    io = io + (now.io - before.io);
    written_to_disk += now.written_to_disk - before.written_to_disk;
}

// The cgroup's list can have a new process before we read its parent's list of children.
Process& ProcessTree::add(pid_t pid, bool descendant) {
    Process*& process = by_pid_[pid];
    if (process == nullptr) process = &processes_.emplace_back(pid, descendant);
    process->descendant = process->descendant || descendant;
    return *process;
}

void ProcessTree::add_stranger(pid_t pid) { add(pid, false); }

void ProcessTree::add_root(pid_t pid) {
    Process& root = add(pid, true);
    roots_.insert(pid);
    root.now = read_process(root).value_or(root.now);
    if (own_name_.empty()) own_name_ = root.now.name;
}

bool ProcessTree::any_ran(Clock::time_point now) {
    bool any = false;
    for (Process& process : processes_) {
        if (process.pid == getpid()) continue;
        timespec time{};
        const bool is_there = process.cpu_clock && clock_gettime(*process.cpu_clock, &time) == 0;
        const auto used =
            std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
        if (!is_there || std::exchange(process.cpu_time, used) != used) process.ran_at = now;
        any = any || is_at_work(process, now);
    }
    return any;
}

void ProcessTree::add_children(Process& parent) {
    std::string listed;
    if (parent.now.threads == 1) {
        listed = parent.children.read().value_or("");
    } else {
        const std::string threads = proc_path(parent.pid, "task/");
        for (const auto& name : names_in(threads)) listed += text_of(threads + name + "/children");
    }
    for (const pid_t child : parse_pids(listed)) {
        add(child, parent.descendant).now.parent = parent.pid;
    }
}

void ProcessTree::forget(const Process& process, TreeChanges& changes) {
    const ProcessReading& last = process.now;
    if (last.has_memory)
        changes.ended.push_back({process.pid, process.descendant, last, process.ours});
    faults_.expect(last.faults + last.reaped_faults);
    read_.expect(last.io.read.count);
    written_.expect(last.io.written.count);
    written_to_disk_.expect(last.written_to_disk.count);
    by_pid_.erase(process.pid);
    roots_.erase(process.pid);
}

// A parent is read before its children, and may have reaped one in between. That child's last
// faults and writes must count now: the next update no longer has the memory that they added to.
// If the parent has been reaped too, they are with the nearest ancestor that is left.
void ProcessTree::reread_parent(pid_t pid, Jumps& jumps, TreeChanges& changes) {
    while (pid != getpid() && by_pid_.contains(pid)) {
        Process& parent = *by_pid_.at(pid);
        if (const auto reading = read_process(parent)) {
            jumps.add(parent.now, *reading);
            parent.now.reaped_faults = reading->reaped_faults;
            parent.now.io = reading->io;
            parent.now.written_to_disk = reading->written_to_disk;
            return;
        }
        pid = parent.now.parent;
        forget(parent, changes);
        processes_.remove_if([gone = &parent](const Process& process) { return &process == gone; });
    }
}

TreeChanges ProcessTree::update(Clock::time_point now) {
    TreeChanges changes;
    Jumps jumps;
    std::unordered_set<pid_t> parents_of_gone;
    for (auto process = processes_.begin(); process != processes_.end();) {
        const bool root = roots_.contains(process->pid);
        process->before = process->now;
        if (process->pid == getpid() || !is_at_work(*process, now)) {
            if (root) add_children(*process);  // it adopts orphans without waking
            ++process;
            continue;
        }
        auto reading = read_process(*process);
        if (!reading) {
            parents_of_gone.insert(process->now.parent);
            forget(*process, changes);
            process = processes_.erase(process);
            continue;
        }

        const ProcessReading& before = process->before;
        const std::uint64_t faults = rise(before.faults, reading->faults);
        jumps.add(before, *reading);
        changes.faults += faults;
        changes.started_any = changes.started_any || (reading->has_memory && !before.has_memory);
        if (!reading->has_memory) changes.unseen_faults += faults;
        if (before.has_memory && (!reading->has_memory || reading->family != before.family)) {
            changes.ended.push_back({process->pid, process->descendant, before, process->ours});
            if (reading->has_memory) changes.unseen_faults += faults;
            process->before = {};
        }
        process->ours = root || (reading->only_forked && reading->name == own_name_);
        process->now = std::move(*reading);
        add_children(*process);
        ++process;
    }

    for (const pid_t parent : parents_of_gone) reread_parent(parent, jumps, changes);

    const std::uint64_t unseen = faults_.news_in(jumps.reaped_faults);
    changes.faults += unseen;
    changes.unseen_faults += unseen;
    changes.read = {read_.news_in(jumps.io.read.count)};
    changes.unbacked = Bytes{written_.news_in(jumps.io.written.count)} -
                       Bytes{written_to_disk_.news_in(jumps.written_to_disk.count)};
    return changes;
}

}  // namespace highwater::run
