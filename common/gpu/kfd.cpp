// AMD's GPUs, through the files of amdgpu's kernel fusion driver (KFD), which anyone may read.

#include <fmt/core.h>

#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "common/gpu/driver.hpp"

namespace highwater {
namespace {

constexpr std::uint64_t mi300a_device_id = 0x74a0;

std::optional<Bytes> size_in_file(const std::string& path) {
    const auto count = parse_number(text_of(path));
    return count ? std::optional(Bytes{*count}) : std::nullopt;
}

class Kfd : public GpuDriver {
public:
    explicit Kfd(const std::string& sys) : kfd_(sys + "/class/kfd/kfd") {
        // ROCm numbers the cards as the topology does. A CPU's id is 0, and that of a card which
        // the devices cgroup forbids cannot be read.
        for (unsigned index = 0;; ++index) {
            const std::string node = fmt::format("{}/topology/nodes/{}", kfd_, index);
            if (!exists(node)) break;
            if (const auto id = parse_number(text_of(node + "/gpu_id")); id > 0U) {
                nodes_.push_back(read_node(sys, node, *id));
            }
        }
    }

    [[nodiscard]] std::vector<Card> cards() const override {
        std::vector<Card> cards;
        cards.reserve(nodes_.size());
        for (const Node& node : nodes_) cards.push_back(node.card);
        return cards;
    }

    // A process has a file for each card that it could use.
    std::optional<CardProcesses> processes(std::size_t card) override {
        const auto pids = list_folder(kfd_ + "/proc");
        if (!pids) return std::nullopt;
        CardProcesses found;
        for (const std::string& name : *pids) {
            const auto pid = parse_number<pid_t>(name);
            const auto held =
                size_in_file(fmt::format("{}/proc/{}/vram_{}", kfd_, name, nodes_[card].id));
            if (pid && held > Bytes{}) found[*pid] = held;
        }
        return found;
    }

    CardLoad load(std::size_t card) override {
        const Node& node = nodes_[card];
        CardLoad load;
        load.utilization = parse_number<unsigned>(text_of(node.device + "/gpu_busy_percent"));

        // Of a card that is split into partitions, this counts them all.
        if (size_in_file(node.device + "/mem_info_vram_total") <= node.card.total) {
            load.used = size_in_file(node.device + "/mem_info_vram_used");
        }
        return load;
    }

private:
    struct Node {
        std::uint64_t id = 0;
        std::string device;  // its folder below /sys/class/drm
        Card card;
    };

    static Node read_node(const std::string& sys, const std::string& folder, std::uint64_t id) {
        const std::string text = text_of(folder + "/properties");
        const Counters properties(text);
        Node node{id,
                  fmt::format("{}/class/drm/renderD{}/device", sys,
                              properties.number("drm_render_minor").value_or(0)),
                  {}};

        Card& card = node.card;
        if (const auto unique = properties.number("unique_id"); unique > 0U) {
            card.uuid = fmt::format("GPU-{:016x}", *unique);
        }
        if (std::string name(trim(text_of(node.device + "/product_name"))); !name.empty()) {
            card.name = std::move(name);
        }
        const std::string bank = text_of(folder + "/mem_banks/0/properties");
        card.total = Counters(bank).bytes("size_in_bytes");
        card.is_host_memory = properties.number("device_id") == mi300a_device_id ||
                              properties.number("cpu_cores_count") > 0U;
        return node;
    }

    std::string kfd_;
    std::vector<Node> nodes_;
};

}  // namespace

std::unique_ptr<GpuDriver> open_amd(const std::string& sys) {
    auto driver = std::make_unique<Kfd>(sys);
    if (driver->cards().empty()) return nullptr;
    return driver;
}

}  // namespace highwater
