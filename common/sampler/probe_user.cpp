#include "common/sampler/probe_user.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "common/base/orphan.hpp"

namespace highwater {
namespace {

// Unload the probe after three mismatches in a row. One alone may be page merging.
constexpr std::uint64_t disagreements_to_unload = 3;

bool start_loader(const std::string& helper_path, const char* command) {
    const std::string path = probe_loader_beside(helper_path);
    return open_file(path, O_PATH)
        .and_then([&](const Descriptor& file) {
            return start_orphan(file, {path, command, HIGHWATER_VERSION}, {});
        })
        .has_value();
}

bool any_probe_is_loaded() {
    const auto is_status = [](const std::string& name) {
        return name.ends_with(probe_paths::status);
    };
    return !probe_paths::pinned_versions().empty() ||
           std::ranges::any_of(names_in(probe_paths::folder), is_status);
}

}  // namespace

void prepare_probe(const Settings& settings, const std::string& helper_path) {
    if (settings.probe && !exists(off_switch)) start_loader(helper_path, "retry");
}

void dismiss_probe(const std::string& helper_path) {
    if (!any_probe_is_loaded() || !start_loader(helper_path, "unload")) return;

    // A step that ended at once would take the loader with it.
    const auto deadline = Clock::now() + 1s;
    while (any_probe_is_loaded() && Clock::now() < deadline) std::this_thread::sleep_for(10ms);
}

ProbeUser::ProbeUser(const StepSetup& setup) : log_(setup.log), helper_path_(setup.helper_path) {
    if (!setup.settings.probe) {
        dismiss_probe(helper_path_);
        return;
    }

    // Loading takes a fraction of a second. On a node too busy for that, the step starts without.
    const auto now = Clock::now();
    looking_until_ = now + 2min;
    for (look_for_probe(); looking_until_ && Clock::now() < now + 1s; look_for_probe()) {
        std::this_thread::sleep_for(10ms);
    }
}

void ProbeUser::look_for_probe() {
    const auto status = read_probe_status();
    if (status && !status->error.empty()) {
        looking_until_.reset();
        if (exists(probe_paths::file(probe_paths::logged))) return;
        log_("the need is sampled, which can miss spikes: " + status->error);
        start_loader(helper_path_, "logged");
        return;
    }
    if (status) {
        auto probe = Probe::open(*status);

        // This falls to a step that is starting. One that is ending would take the loader with it.
        if (probe && (*probe)->disagreements() >= disagreements_to_unload) {
            start_loader(helper_path_, "reject");
        } else if (probe) {
            probe_ = std::move(*probe);
        }
        if (!probe && probe.error().code != ENOENT) give_up(probe.error().message);
        if (probe || probe.error().code != ENOENT) looking_until_.reset();
    }
    if (!looking_until_) return;
    const bool loading = std::exchange(loader_started_, true) || start_loader(helper_path_, "load");
    if (!loading || Clock::now() > *looking_until_) looking_until_.reset();
}

std::shared_ptr<Probe> ProbeUser::newly_loaded() {
    if (looking_until_) look_for_probe();
    return probe_ && !std::exchange(handed_out_, true) ? probe_ : nullptr;
}

bool ProbeUser::is_attached() {
    if (probe_ && !probe_->is_attached()) probe_.reset();
    return probe_ != nullptr;
}

void ProbeUser::give_up(const std::string& why) {
    probe_.reset();
    log_("this step's need is sampled, which can miss spikes: " + why);
}

void ProbeUser::report_disagreement() {
    if (!probe_) return;
    probe_->note_verdict(false);
    give_up(
        "the kernel probe disagrees with memory.stat; please report this with the kernel's "
        "version");
}

void ProbeUser::report_agreement() {
    if (probe_) probe_->note_verdict(true);
}

}  // namespace highwater
