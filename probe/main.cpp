// highwater-probe loads the kernel probe, once for the node, and leaves a status file that says
// where it is or why it is not. The plugins start it as "highwater-probe COMMAND VERSION":
//
//   load      unless it is loaded already, or has failed to load
//   retry     unless it is loaded already
//   kprobes   the same, and never by fentry
//   reject    unload it, because it disagrees with the kernel's files
//   unload    unload it, for probe=no and the off switch
//   logged    note that slurmd's log now says why it did not load

#include <bpf/bpf.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>

#include "common/kernel/detach.hpp"
#include "common/kernel/node_traits.hpp"
#include "common/kernel/probe.hpp"
#include "probe/attach.hpp"

namespace highwater {
namespace {

constexpr unsigned longest_load_seconds = 300;

// Steps that come one after another should not each wait for a load.
constexpr std::chrono::seconds linger = 60s;

Result<Descriptor> take_turn() {
    mkdir(probe_paths::folder, 0755);
    auto lock = open_file(fmt::format("{}/lock", probe_paths::folder), O_RDWR | O_CREAT, 0600);
    if (lock && flock(lock->get(), LOCK_EX) != 0) return fail_call("lock", probe_paths::folder);
    return lock;
}

bool publish(const ProbeStatus& status) {
    const std::string draft = probe_paths::file(".draft");
    const auto file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    unlink(probe_paths::file(probe_paths::logged).c_str());
    return open_file(probe_paths::file(probe_paths::users), O_RDONLY | O_CREAT, 0600) && file &&
           write_all(file->get(), status.text(), draft) &&
           rename(draft.c_str(), probe_paths::file(probe_paths::status).c_str()) == 0;
}

ProbeStatus failure(std::string_view reason, std::string_view cause, std::string_view cure) {
    ProbeStatus status;
    status.reason = reason;
    status.error = fmt::format("the kernel probe {}; {}, or set probe=no", cause, cure);
    return status;
}

ProbeStatus explain(const Error& error) {
    if (text_of("/sys/kernel/security/lockdown").find("[confidentiality]") != std::string::npos) {
        return failure("lockdown", "is refused by kernel lockdown", "boot with lockdown=integrity");
    }
    if (error.code == EPERM) {
        return failure("not-permitted", "may not be loaded here, as in a container",
                       "give slurmd CAP_SYS_ADMIN in the node's own user namespace");
    }
    if (text_of("/sys/kernel/btf/vmlinux").empty()) {
        return failure("no-btf", "needs BTF, which this kernel lacks",
                       "use a kernel with CONFIG_DEBUG_INFO_BTF");
    }
    return failure("did-not-load", fmt::format("did not load ({})", error.message),
                   "please report this with the kernel's version");
}

// Keeps this process, and so the attachments that it holds, for as long as steps of that version
// use them and nobody has unloaded the probe.
void hold_while_used(std::string_view version) {
    alarm(0);
    const std::string status = probe_paths::file(probe_paths::status, version);
    const std::string ours = text_of(status);
    const auto users = open_file(probe_paths::file(probe_paths::users, version));
    for (auto idle = 0s; users && !ours.empty() && text_of(status) == ours;) {
        std::this_thread::sleep_for(1s);
        idle = flock(users->get(), LOCK_EX | LOCK_NB) == 0 ? idle + 1s : 0s;
        if (idle >= linger) unlink(status.c_str());  // under the lock, so that no step takes it up
        if (idle < linger) flock(users->get(), LOCK_UN);
    }
}

// After an upgrade, a child holds each earlier version's probe until its last step has ended.
void retire_other_versions() {
    for (const std::string& version : probe_paths::pinned_versions()) {
        if (version == HIGHWATER_VERSION || fork() != 0) continue;
        detach(STDERR_FILENO, "highwater-probe");
        const std::string folder = probe_paths::pin_folder(version);
        for (const std::string& link : names_in(folder)) {
            bpf_obj_get(fmt::format("{}/{}", folder, link).c_str());
        }
        remove_probe_pins(version);
        hold_while_used(version);
        _exit(0);
    }
}

Result<AttachedProbe> attach_best() {
    auto first = Attachment::fentry;
    auto second = Attachment::kprobe;
    if (kernel_may_preempt()) std::swap(first, second);
    if (auto probe = attach_probe(first)) return probe;
    return attach_probe(second);
}

bool run(std::string_view command) {
    alarm(longest_load_seconds);
    auto turn = take_turn();
    if (!turn) return false;

    if (command == "unload") {
        unload_probe();
        return true;
    }
    if (command == "logged") {
        return open_file(probe_paths::file(probe_paths::logged), O_WRONLY | O_CREAT, 0600)
            .has_value();
    }
    if (command == "reject") {
        remove_probe_pins();
        return publish(failure("disagrees", "disagrees with memory.stat on this kernel",
                               "please report this with the kernel's version"));
    }
    const auto before = read_probe_status();
    if (before && probe_is_attached(*before)) return true;
    if (before && !before->error.empty() && command == "load") return false;

    retire_other_versions();
    const auto probe = command == "kprobes" ? attach_probe(Attachment::kprobe) : attach_best();
    if (!publish(probe ? probe->status : explain(probe.error()))) {
        remove_probe_pins();
        return false;
    }
    *turn = {};
    if (probe && !probe->pinned) hold_while_used(HIGHWATER_VERSION);
    return probe.has_value();
}

}  // namespace
}  // namespace highwater

int main(int count, char** arguments) try {
    using namespace highwater;
    const std::string_view command = count == 3 ? arguments[1] : "";
    constexpr std::array commands{"load", "retry", "kprobes", "reject", "unload", "logged"};
    if (std::count(commands.begin(), commands.end(), command) == 0 ||
        arguments[2] != std::string_view(HIGHWATER_VERSION)) {
        std::fputs("usage: highwater-probe load|retry|kprobes|unload " HIGHWATER_VERSION "\n",
                   stderr);
        return 2;
    }

    // A person who runs it by hand wants to see what libbpf and the verifier say.
    const bool by_hand = environ[0] != nullptr;
    return (by_hand || detach(STDERR_FILENO, "highwater-probe")) && run(command) ? 0 : 1;
} catch (const std::exception&) {
    return 1;
}
