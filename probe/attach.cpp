#include "probe/attach.hpp"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <memory>

#include "common/base/text.hpp"
#include "common/kernel/probe_maps.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): embed.S defines them
extern "C" const char probe_object[];
extern "C" const char probe_object_end[];
// NOLINTEND(modernize-avoid-c-arrays)

namespace highwater {
namespace {

template <class T, auto Free>
using Owned = std::unique_ptr<T, decltype([](T* owned) { Free(owned); })>;

// libbpf before 1.0 returns an error as a pointer, and later ones return null.
template <class T>
Result<T*> checked(T* made, std::string_view action, std::string_view what) {
    const auto error = static_cast<int>(libbpf_get_error(made));
    if (error != 0) return fail_call(action, what, -error);
    return made;
}

// The programs' names and sections are as the end of probe.bpf.c makes them.
bool is_required(const bpf_program* program) {
    return std::string_view(bpf_program__name(program)).starts_with("hw_");
}

// Turns off the programs of the other kind, and those whose function this kernel does not have.
Result<std::vector<bpf_program*>> choose_programs(bpf_object* object, std::string_view kind) {
    const auto found = checked(btf__load_vmlinux_btf(), "read", "the kernel's BTF");
    if (!found) return fail(found.error());
    const Owned<btf, btf__free> kernel(*found);
    const auto has = [&](const char* function) {
        return btf__find_by_name_kind(kernel.get(), function, BTF_KIND_FUNC) > 0;
    };

    std::vector<bpf_program*> chosen;
    bpf_program* program = nullptr;
    bpf_object__for_each_program(program, object) {
        std::string_view function = bpf_program__section_name(program);
        const bool of_this_kind = take_until(function, '/') == kind;
        const bool counts_twice = function == "generic_file_read_iter" && has("filemap_read");
        const bool wanted = of_this_kind && !counts_twice &&
                            (is_required(program) || kind == "kprobe" || has(function.data()));
        bpf_program__set_autoload(program, wanted);
        if (wanted) chosen.push_back(program);
    }
    return chosen;
}

template <class Info>
std::uint32_t id_of(int descriptor) {
    Info info{};
    std::uint32_t size = sizeof info;
    return bpf_obj_get_info_by_fd(descriptor, &info, &size) == 0 ? info.id : 0;
}

// The list is such as "0-3".
std::uint64_t possible_numa_nodes() {
    const std::string list = text_of("/sys/devices/system/node/possible");
    return parse_number(list.substr(list.find_last_of("-,") + 1)).value_or(0) + 1;
}

template <class Link>
bool pin(const std::vector<Link>& links) {
    const std::string folder = probe_paths::pin_folder();
    remove_probe_pins();
    mkdir(probe_paths::pins, 0700);
    mkdir(folder.c_str(), 0700);
    std::size_t count = 0;
    const bool pinned = std::ranges::all_of(links, [&](const Link& link) {
        return bpf_link__pin(link.get(), fmt::format("{}/link{}", folder, count++).c_str()) == 0;
    });
    if (!pinned) remove_probe_pins();
    return pinned;
}

}  // namespace

Result<AttachedProbe> attach_probe(Attachment attachment) {
    // Before Linux 5.11, maps count as locked memory.
    constexpr rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
    setrlimit(RLIMIT_MEMLOCK, &unlimited);

    const auto size = static_cast<std::size_t>(&probe_object_end[0] - &probe_object[0]);
    const auto opened = checked(bpf_object__open_mem(probe_object, size, nullptr), "open", "it");
    if (!opened) return fail(opened.error());
    Owned<bpf_object, bpf_object__close> object(*opened);
    const auto map = [&](const char* name) {
        return bpf_object__find_map_fd_by_name(object.get(), name);
    };

    ProbeStatus status;
    status.attachment = attachment == Attachment::fentry ? "fentry" : "kprobe";
    const auto programs = choose_programs(object.get(), status.attachment);
    if (!programs) return fail(programs.error());
    if (const int error = bpf_object__load(object.get())) return fail_call("load", "it", -error);

    for (const auto& [index, value] : {std::pair(PROBE_NUMA_NODES, possible_numa_nodes()),
                                       std::pair(PROBE_PAGE_BYTES, pages(1).count)}) {
        if (bpf_map_update_elem(map("hw_node"), &index, &value, BPF_ANY) != 0) {
            return fail_call("write to", "its map");
        }
    }

    std::vector<Owned<bpf_link, bpf_link__destroy>> links;
    for (bpf_program* program : *programs) {
        const auto link =
            checked(bpf_program__attach(program), "attach", bpf_program__section_name(program));
        if (!link && is_required(program)) return fail(link.error());
        if (link) links.emplace_back(*link);
        if (link && status.program == 0)
            status.program = id_of<bpf_prog_info>(bpf_program__fd(program));
    }
    status.node = id_of<bpf_map_info>(map("hw_node"));
    status.cgroups = id_of<bpf_map_info>(map("hw_cgroups"));
    status.runtimes = id_of<bpf_map_info>(map("hw_runtimes"));
    status.collected = id_of<bpf_map_info>(map("hw_collected"));

    // The kernel closes these when we exit, which detaches whatever is not pinned.
    const bool pinned = pin(links);
    for (auto& link : links) static_cast<void>(link.release());
    static_cast<void>(object.release());
    return AttachedProbe{std::move(status), pinned};
}

}  // namespace highwater
