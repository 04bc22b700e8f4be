#include "cli/run/shared_pages.hpp"

#include <algorithm>
#include <map>

#include "common/base/cpu_clock.hpp"
#include "common/base/text.hpp"

namespace highwater::run {
namespace {

constexpr double pss_share = 0.003;  // of a core
constexpr Milliseconds pss_savings = 100ms;
constexpr Milliseconds first_pss_savings = 30ms;
constexpr Bytes worth_reading = mib(2);

using Processes = std::vector<Process*>;

// Each family's oldest member comes first. The pages that a family shares count for that one.
std::vector<Processes> families_of(const Processes& processes) {
    std::vector<Processes> families;
    std::map<std::uint64_t, std::size_t> places;
    for (Process* process : processes) {
        auto place = places.find(process->now.family);
        if (place == places.end() || !process->now.only_forked) {
            place = places.insert_or_assign(process->now.family, families.size()).first;
            families.emplace_back();
        }
        families[place->second].push_back(process);
    }
    return families;
}

// A new child is taken to share all that it can, so an error reads low until PSS has been read.
void note_forks(const Processes& family) {
    Bytes largest;
    for (Process* process : family) {
        const Bytes anonymous = process->now.anonymous;
        if (process == family.front()) {
            process->inherited = {};
        } else {
            process->inherited =
                std::min(anonymous, process->before.has_memory ? process->inherited : largest);
        }
        largest = std::max({largest, anonymous, process->before.anonymous});
    }
}

Breakdown sum_of(const Processes& processes) {
    Breakdown held;
    Bytes largest_shared;
    for (const Process* process : processes) {
        const ProcessReading& now = process->now;
        held.anonymous += now.anonymous - process->inherited;
        held.shared += std::min(process->shared_pss, now.shared);
        held.kernel += now.page_tables;
        if (process->inherited == Bytes{}) held.swap += now.swap;
        keep_larger(largest_shared, now.shared);
    }
    keep_larger(held.shared, largest_shared);
    return held;
}

struct Shares {
    Bytes others_anonymous;  // the part of its anonymous memory that PSS gives to other processes
    Bytes shared;
};

// Before Linux 5.3, PSS is one sum with mapped files in it, which errs on the high side.
std::optional<Shares> read_shares(const Process& process) {
    const std::string text = text_of(proc_path(process.pid, "smaps_rollup"));
    const Counters sizes(text);
    const auto all = sizes.bytes("Pss");
    if (!all) return std::nullopt;
    const Bytes resident = sizes.total({"Anonymous"});
    const Bytes anonymous = sizes.bytes("Pss_Anon").value_or(std::min(*all, resident));
    return Shares{resident - anonymous, sizes.bytes("Pss_Shmem").value_or(*all - anonymous)};
}

// Processes are read one after another. If one maps or lets go of shared pages meanwhile, their
// shares can add up to more than there is.
bool changed_its_sharing(Process* process) {
    const std::string text = process->status.read().value_or("");
    const Counters status(text);
    const Bytes change = (process->now.anonymous - status.total({"RssAnon"})) +
                         distance(process->now.shared, status.total({"RssShmem"}));
    return change > worth_reading / 4;
}

// Returns false if the figures could not be used.
bool read_pss(const Processes& processes) {
    const auto families = families_of(processes);
    std::map<const Process*, Shares> shares;
    for (const Processes& family : families) {
        for (const Process* process : family) {
            if (family.size() == 1 && process->now.shared == Bytes{}) continue;
            if (const auto read = read_shares(*process)) shares[process] = *read;
        }
    }
    if (std::ranges::any_of(processes, changed_its_sharing)) return false;

    for (const Processes& family : families) {
        const auto was_read = [&](const Process* process) { return shares.contains(process); };
        if (!std::ranges::all_of(family, was_read)) continue;
        Bytes repeated;
        for (const Process* process : family) repeated += shares[process].others_anonymous;
        const Bytes in_children = repeated - shares[family.front()].others_anonymous;
        for (Process* process : family) {
            const Shares& own = shares[process];
            process->shared_pss = own.shared;
            process->inherited = process == family.front() || in_children == Bytes{}
                                     ? Bytes{}
                                     : scaled(repeated, ratio(own.others_anonymous, in_children));
        }
    }
    return true;
}

}  // namespace

SharedPages::SharedPages(Clock::time_point now) : budget_(pss_share, pss_savings) {
    budget_.spend(pss_savings - first_pss_savings, now);
}

// Adds to the doubt whatever may have changed which pages are shared. A fault that did not make a
// process larger may have copied a page, and a page that one has freed may stay with another.
void SharedPages::note_changes(const Processes& family) {
    for (const Process* process : family) {
        const ProcessReading& before = process->before;
        const ProcessReading& now = process->now;
        doubt_ += distance(before.shared, now.shared);
        if (family.size() == 1) continue;
        const Bytes copied =
            pages(rise(before.faults, now.faults)) - (now.resident() - before.resident());
        maybe_copied_ += copied;
        doubt_ += copied + (before.anonymous - now.anonymous);
        if (!before.has_memory) doubt_ += process->inherited;
    }
}

Breakdown SharedPages::add_up(ProcessTree& tree, const TreeChanges& changes, Bytes peak,
                              Clock::time_point now) {
    Processes processes;
    Bytes unshared;  // the sum, if no page were shared
    for (Process& process : tree.processes()) {
        if (process.ours || !process.now.has_memory) continue;
        processes.push_back(&process);
        unshared += process.now.anonymous + process.now.shared;
    }

    const Bytes doubt_before = doubt_;
    for (const auto& ended : changes.ended) doubt_ += ended.last.anonymous + ended.last.shared;
    Bytes inherited;
    for (const Processes& family : families_of(processes)) {
        note_forks(family);
        note_changes(family);
        for (const Process* process : family) inherited += process->inherited;
    }

    Breakdown held = sum_of(processes);
    keep_larger(most_, held.need() + std::min(inherited, maybe_copied_));
    const Bytes worth = std::max(worth_reading, peak / 100);
    const Bytes counted = held.anonymous + held.shared;
    wanted_ = doubt_ > worth && unshared > std::max(counted, peak - held.kernel) + worth;

    // Half of the savings are kept for when the sharing has settled. A child of vfork() has its
    // parent's very page tables for a moment, so it is never read when it is new.
    const bool settled = doubt_ < doubt_before + pages(16) && !changes.started_any;
    if (is_due(now) && (settled || (now >= budget_.affords_at(0.5) && !changes.started_any))) {
        const Microseconds began = thread_cpu_time();
        if (read_pss(processes)) {
            wanted_ = false;
            doubt_ = maybe_copied_ = {};
            held = sum_of(processes);
        }
        const Microseconds cost = thread_cpu_time() - began;
        budget_.spend(cost, now);
        time_spent_ += cost;
    }
    return held;
}

}  // namespace highwater::run
