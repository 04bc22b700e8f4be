#include "cli/leak/process.hpp"

#include <fmt/core.h>

#include <array>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/kernel/heap_gauge.hpp"

namespace highwater::leak {
namespace {

struct Mapping {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::string_view access;
    std::string_view name;
    Bytes private_size;
};

std::uint64_t from_hex(std::string_view text) {
    std::uint64_t value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value, 16);
    return value;
}

std::vector<Mapping> parse_mappings(std::string_view text) {
    std::vector<Mapping> mappings;
    while (!text.empty()) {
        const std::string_view line = take_until(text, '\n');
        if (line.starts_with("Anonymous:") || line.starts_with("Swap:")) {
            if (!mappings.empty())
                mappings.back().private_size += Counters(line).total({"Anonymous", "Swap"});
        } else if (line.find('-') < line.find(':')) {
            auto words = split(line, ' ');
            words.resize(6);
            const std::uint64_t start = from_hex(take_until(words[0], '-'));
            mappings.push_back({start, from_hex(words[0]), words[1], words[5], {}});
        }
    }
    return mappings;
}

Figure figure(std::optional<std::uint64_t> count) {
    return count ? Figure(static_cast<double>(*count)) : std::nullopt;
}

void read_descriptors(const std::string& folder, Sample& sample) {
    const auto numbers = list_folder(folder);
    if (!numbers) return;
    sample.descriptors = figure(numbers->size());

    const std::string wanted = fmt::format("/memfd:{} (deleted)", heap_gauge::name);
    for (const std::string& number : *numbers) {
        const std::string link = fmt::format("{}/{}", folder, number);
        std::array<char, 64> target{};
        if (readlink(link.c_str(), target.data(), target.size() - 1) < 0) continue;
        if (wanted != target.data()) continue;
        const std::string text =
            open_file(link, O_RDONLY | O_NONBLOCK)
                .and_then([&](const Descriptor& file) { return read_all(file, link, kib(4)); })
                .value_or("");
        const Counters gauge(text);
        sample.in_use = figure(gauge.number(heap_gauge::in_use));
        sample.retained = figure(gauge.number(heap_gauge::retained));
    }
}

struct Layout {
    Bytes heap;
    std::uint64_t arenas = 0;  // glibc's 64 MiB heaps: one for each arena, until they fill
    std::uint64_t mappings = 0;
};

// An arena is an aligned 64 MiB, writable as far as it is used and inaccessible beyond.
Layout parse_smaps(std::string_view text) {
    constexpr std::uint64_t arena = mib(64).count;
    const auto mappings = parse_mappings(text);
    Layout layout;
    for (auto at = mappings.begin(); at != mappings.end(); ++at) {
        const auto next = at + 1;
        const bool aligned = at->name.empty() && at->access == "rw-p" && at->start % arena == 0;
        const bool reserved = next != mappings.end() && next->access == "---p" &&
                              next->start == at->end && next->end >= at->start + arena;
        if (aligned && (reserved || at->end % arena == 0)) {
            layout.arenas += (at->end - at->start + arena - 1) / arena;  // full ones run together
            layout.heap += at->private_size;
            if (reserved) ++at;
        } else {
            ++layout.mappings;
            if (at->name == "[heap]") layout.heap += at->private_size;
        }
    }
    return layout;
}

}  // namespace

Result<Sample> sample_process(const cli::ProcessTable& processes, pid_t pid) {
    Sample sample;
    sample.time = in_seconds(wall_now().time_since_epoch());
    sample.pid = pid;
    sample.started = figure(processes.start_of(pid));

    const std::string text = text_of(processes.path(pid, "status"));
    const Counters status(text);
    if (!status.bytes("RssAnon")) {
        return fail(Error{fmt::format("no running program has pid {}; see ps", pid), ESRCH});
    }
    sample.resident = figure(status.number("VmRSS"));
    sample.private_size = figure(status.total({"RssAnon", "VmSwap"}).count);
    sample.virtual_size = figure(status.number("VmSize"));
    sample.threads = figure(status.number("Threads"));

    if (const auto smaps = processes.read(pid, "smaps"); smaps && !smaps->empty()) {
        const Layout layout = parse_smaps(*smaps);
        sample.heap = figure(layout.heap.count);
        sample.arenas = figure(layout.arenas);
        // Each further thread has a stack and a guard.
        sample.mappings =
            figure(rise(2 * rise(1, status.number("Threads").value_or(1)), layout.mappings));
    }
    read_descriptors(processes.path(pid, "fd"), sample);

    const std::string meminfo = text_of(processes.root() + "/meminfo");
    sample.limit = figure(Counters(meminfo).number("MemTotal"));
    return sample;
}

}  // namespace highwater::leak
