#include "common/kernel/probe.hpp"

#include <linux/bpf.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <cstring>

#include "common/kernel/proc.hpp"
#include "common/kernel/runtime.hpp"
#include "common/kernel/slurm_cgroups.hpp"

namespace highwater {
namespace {

int call_bpf(bpf_cmd command, bpf_attr& attributes) {
    return static_cast<int>(syscall(SYS_bpf, command, &attributes, sizeof attributes));
}

// The kernel insists that the unused bytes are zero, which initialising a union does not see to.
bpf_attr no_attributes() {
    bpf_attr attributes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::memset(&attributes, 0, sizeof attributes);
    return attributes;
}

bool on_element(bpf_cmd command, const Descriptor& map, const void* key, const void* value) {
    bpf_attr attributes = no_attributes();
    attributes.map_fd = static_cast<std::uint32_t>(map.get());
    attributes.key = reinterpret_cast<std::uintptr_t>(key);
    attributes.value = reinterpret_cast<std::uintptr_t>(value);
    return call_bpf(command, attributes) == 0;
}

// The kernel copies as many bytes as the map's values have, so it must be the map that we expect.
Result<Descriptor> open_map(std::uint32_t id, std::string_view name, std::size_t value_size) {
    bpf_attr attributes = no_attributes();
    attributes.map_id = id;
    Descriptor map(call_bpf(BPF_MAP_GET_FD_BY_ID, attributes));
    if (!map) return fail_call("open the probe's map", name);

    bpf_map_info info{};
    attributes = no_attributes();
    attributes.info.bpf_fd = static_cast<std::uint32_t>(map.get());
    attributes.info.info_len = sizeof info;
    attributes.info.info = reinterpret_cast<std::uintptr_t>(&info);
    if (call_bpf(BPF_OBJ_GET_INFO_BY_FD, attributes) != 0 || info.name != name ||
        info.value_size != value_size) {
        return fail_call("open the probe's map", name, EPROTO);
    }
    return map;
}

ProbePeaks peaks_of(const probe_peaks& peaks) {
    return {Clock::time_point(std::chrono::nanoseconds(peaks.held_at)),
            pages(peaks.held),
            pages(peaks.unevictable),
            pages(peaks.swap),
            pages(peaks.cache),
            pages(peaks.uncached),
            pages(peaks.charged),
            pages(peaks.process)};
}

ProcessSighting sighting_of(const probe_process& seen) {
    PeakProcess process{static_cast<pid_t>(seen.pid),
                        {seen.name, strnlen(seen.name, sizeof seen.name)},
                        std::nullopt,
                        pages(seen.size)};
    const std::size_t length = std::min<std::size_t>(seen.command_length, sizeof seen.command);
    if (length > 0) process.command = parse_command_line({seen.command, length});
    return {std::move(process), pages(seen.held)};
}

}  // namespace

// A program keeps its id for as long as anything holds it, and only its attachment does.
bool probe_is_attached(const ProbeStatus& status) {
    bpf_attr attributes = no_attributes();
    attributes.start_id = status.program - 1;
    return status.program != 0 && call_bpf(BPF_PROG_GET_NEXT_ID, attributes) == 0 &&
           attributes.next_id == status.program;
}

Result<std::shared_ptr<Probe>> Probe::open(const ProbeStatus& status) {
    auto in_use = open_file(probe_paths::file(probe_paths::users));
    if (!in_use) return fail(in_use.error());
    if (flock(in_use->get(), LOCK_SH | LOCK_NB) != 0 || !probe_is_attached(status)) {
        return fail(Error{"the probe has been unloaded", ENOENT});
    }
    auto node = open_map(status.node, "hw_node", sizeof(std::uint64_t));
    auto cgroups = open_map(status.cgroups, "hw_cgroups", sizeof(probe_entry));
    auto collected = open_map(status.collected, "hw_collected", sizeof(std::uint64_t));
    auto runtimes = open_map(status.runtimes, "hw_runtimes", sizeof(probe_runtime));
    for (const auto* map : {&node, &cgroups, &collected, &runtimes}) {
        if (!*map) return fail(map->error());
    }

    auto probe = std::make_shared<Probe>();
    probe->status_ = status;
    probe->node_ = std::move(*node);
    probe->cgroups_ = std::move(*cgroups);
    probe->collected_ = std::move(*collected);
    probe->runtimes_ = std::move(*runtimes);
    probe->in_use_ = std::move(*in_use);
    return probe;
}

std::uint64_t Probe::disagreements() const {
    const std::uint32_t index = PROBE_DISAGREEMENTS;
    std::uint64_t count = 0;
    on_element(BPF_MAP_LOOKUP_ELEM, node_, &index, &count);
    return count;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the map
void Probe::note_verdict(bool right) {
    const std::uint32_t index = PROBE_DISAGREEMENTS;
    const std::uint64_t count = right ? 0 : disagreements() + 1;
    on_element(BPF_MAP_UPDATE_ELEM, node_, &index, &count);
}

Result<std::unique_ptr<ProbedCgroup>> ProbedCgroup::watch(std::shared_ptr<Probe> probe,
                                                          const CgroupPath& cgroup, Kind kind) {
    struct stat folder {};
    if (stat(cgroup.memory.c_str(), &folder) != 0) return fail_call("examine", cgroup.memory);
    const probe_key key{static_cast<std::uint32_t>(folder.st_ino),
                        kind == Kind::job ? PROBE_JOB : PROBE_OWN};

    probe_entry entry{};
    entry.role = kind == Kind::task ? PROBE_TASK : PROBE_STEP;
    entry.levels_below_job = levels_below_job(cgroup.version);
    entry.is_v1 = cgroup.version == CgroupVersion::v1 ? 1 : 0;
    if (!on_element(BPF_MAP_UPDATE_ELEM, probe->cgroups_, &key, &entry)) {
        return fail_call("have the probe watch", cgroup.memory);
    }

    const std::uint32_t index = PROBE_GENERATION;
    const auto generation = Clock::now().time_since_epoch().count();
    on_element(BPF_MAP_UPDATE_ELEM, probe->node_, &index, &generation);
    return std::make_unique<ProbedCgroup>(std::move(probe), key);
}

ProbedCgroup::ProbedCgroup(std::shared_ptr<Probe> probe, probe_key key)
    : probe_(std::move(probe)), key_(key) {}

ProbedCgroup::~ProbedCgroup() {
    on_element(BPF_MAP_DELETE_ELEM, probe_->cgroups_, &key_, nullptr);
    on_element(BPF_MAP_DELETE_ELEM, probe_->collected_, &key_, nullptr);
}

std::optional<probe_entry> ProbedCgroup::entry() const {
    probe_entry entry{};
    if (!on_element(BPF_MAP_LOOKUP_ELEM, probe_->cgroups_, &key_, &entry)) return std::nullopt;
    return entry;
}

bool ProbedCgroup::has_news() const {
    const auto now = entry();
    return now && (now->changed_at != collected_ || now->too_many_cgroups != 0);
}

// If another runtime has taken its slot since, the answer that errs on the safe side is yes.
bool ProbedCgroup::runtime_followed_limit(std::uint32_t number) const {
    const auto copy = std::make_unique<probe_runtime>();
    const std::uint32_t slot = probe_runtime_slot(key_.cgroup, number);
    if (!on_element(BPF_MAP_LOOKUP_ELEM, probe_->runtimes_, &slot, copy.get()) ||
        copy->cgroup != key_.cgroup || copy->number != number) {
        return true;
    }
    const std::string_view text(copy->text, std::min<std::size_t>(copy->length, sizeof copy->text));
    const std::size_t arguments = std::min<std::size_t>(copy->arguments_length, text.size());
    return heap_follows_limit({copy->name, strnlen(copy->name, sizeof copy->name)},
                              text.substr(0, arguments), text.substr(arguments));
}

ProbeReading ProbedCgroup::collect() {
    ProbeReading reading;
    const auto now = entry();
    overwhelmed_ = now && now->too_many_cgroups != 0;
    reading.attached = now && !overwhelmed_;
    if (!now) return reading;

    reading.lazily_freed = pages(now->lazily_freed);
    reading.mapped_files = pages(now->mapped_files);
    reading.locked_files = pages(now->locked_files);
    reading.uncharged_shared = pages(now->uncharged_shared);
    reading.reread_files = pages(now->reread_files);
    reading.address_space = pages(now->address_space);
    while (!heap_follows_limit_ && runtimes_read_ < now->runtimes_ended) {
        heap_follows_limit_ = runtime_followed_limit(runtimes_read_++);
    }
    reading.heap_follows_limit = heap_follows_limit_;
    if (std::exchange(collected_, now->changed_at) != now->changed_at) {
        reading.peaks = peaks_of(now->peaks);
        on_element(BPF_MAP_UPDATE_ELEM, probe_->collected_, &key_, &collected_);
    }
    if (std::memcmp(&largest_, &now->largest, sizeof largest_) != 0) {
        largest_ = now->largest;
        reading.largest = sighting_of(largest_);
    }
    return reading;
}

}  // namespace highwater
