// A static program cannot load NVML, so the portable command asks nvidia-smi, which comes with the
// driver. That gives no MIG slices, no accounting, and no utilisation for each process.

#include "common/base/program.hpp"
#include "common/base/text.hpp"
#include "common/gpu/driver.hpp"

namespace highwater {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// Only the last field may hold a comma. What the driver does not know is "[N/A]" or the like.
std::optional<Rows> query(const std::string& what, std::size_t fields) {
    const auto lines = output_lines({{"nvidia-smi", what, "--format=csv,noheader,nounits"}});
    if (!lines) return std::nullopt;
    Rows rows;
    for (std::string_view line : *lines) {
        std::vector<std::string> row;
        while (row.size() + 1 < fields) row.emplace_back(trim(take_until(line, ',')));
        row.emplace_back(trim(line));
        if (!row.back().empty()) rows.push_back(std::move(row));
    }
    return rows;
}

std::optional<Bytes> mebibytes_in(std::string_view field) {
    const auto count = parse_number(field);
    return count ? std::optional(mib(*count)) : std::nullopt;
}

// One run answers for every card, so its answer is kept for the rest of the sample.
class Query {
public:
    Query(std::string what, std::size_t fields) : what_(std::move(what)), fields_(fields) {}

    const std::optional<Rows>& rows() {
        if (Clock::now() - read_at_ > 40ms) {
            rows_ = query(what_, fields_);
            read_at_ = Clock::now();
        }
        return rows_;
    }

private:
    std::string what_;
    std::size_t fields_;
    std::optional<Rows> rows_;
    Clock::time_point read_at_;
};

class NvidiaSmi : public GpuDriver {
public:
    explicit NvidiaSmi(std::vector<Card> cards) : cards_(std::move(cards)) {}

    [[nodiscard]] std::vector<Card> cards() const override { return cards_; }

    std::optional<CardProcesses> processes(std::size_t card) override {
        const auto& rows = processes_.rows();
        if (!rows) return std::nullopt;
        CardProcesses found;
        for (const auto& row : *rows) {
            const auto pid = parse_number<pid_t>(row[1]);
            if (pid && row[0] == cards_[card].uuid) found[*pid] = mebibytes_in(row[2]);
        }
        return found;
    }

    CardLoad load(std::size_t card) override {
        for (const auto& row : loads_.rows().value_or(Rows{})) {
            if (row[0] == cards_[card].uuid) {
                return {mebibytes_in(row[1]), parse_number<unsigned>(row[2])};
            }
        }
        return {};
    }

private:
    std::vector<Card> cards_;
    Query processes_{"--query-compute-apps=gpu_uuid,pid,used_memory", 3};
    Query loads_{"--query-gpu=uuid,memory.used,utilization.gpu", 3};
};

}  // namespace

std::unique_ptr<GpuDriver> open_nvidia() {
    const auto rows = query("--query-gpu=uuid,memory.total,mig.mode.current,name", 4);
    if (!rows) return nullptr;
    std::vector<Card> cards;
    for (const auto& row : *rows) {
        if (row[2] == "Enabled") return nullptr;  // the card's figures would pass for a slice's
        cards.push_back({row[0], row[3], mebibytes_in(row[1])});
    }
    return std::make_unique<NvidiaSmi>(std::move(cards));
}

}  // namespace highwater
