#include "common/render/gpu_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/record/gpus.hpp"
#include "common/render/format.hpp"

namespace highwater {
namespace {

constexpr std::size_t most_cards_named = 4;

class GpuLines {
public:
    GpuLines(const Run& run, const RunGpus& gpus, Charset charset)
        : run_(run), gpus_(gpus), charset_(charset) {}

    std::vector<std::string> write(const RunStep* step) && {
        if (step != nullptr) {
            add_step(*step);
        } else if (gpus_.cards.empty()) {
            add_totals();
        } else {
            add_cards();
        }
        if (step == nullptr || step->gpu_peak) add_caveats();
        return std::move(lines_);
    }

private:
    using Cards = std::vector<const RunCard*>;

    template <class Test>
    [[nodiscard]] Cards cards_that(Test test) const {
        Cards cards;
        for (const RunCard& card : gpus_.cards) {
            if (test(card.use)) cards.push_back(&card);
        }
        return cards;
    }

    // "card 0", "cards 0, 1" or "cards 0 on n1, 0 on n2, 1 on n2, 0 on n3 and 9 more".
    [[nodiscard]] std::string names_of(const Cards& cards) const {
        const bool several_nodes = gpus_.cards.front().node != gpus_.cards.back().node;
        std::vector<std::string> names;
        for (const RunCard* card : cards) {
            if (names.size() == most_cards_named) break;
            names.push_back(std::to_string(card->use.index) +
                            (several_nodes ? " on " + printable(card->node, charset_) : ""));
        }
        const std::size_t more = cards.size() - names.size();
        return fmt::format("card{} {}{}", cards.size() == 1 ? "" : "s", joined(names, ", "),
                           more > 0 ? fmt::format(" and {} more", more) : "");
    }

    [[nodiscard]] std::string_view never_used() const {
        return run_.ending == RunEnding::running ? "given and not used so far"
                                                 : "given and never used";
    }

    [[nodiscard]] std::string card_text(const RunCard& card) const {
        const GpuUse& gpu = card.use;
        std::string text = names_of({&card});
        if (gpu.name) text += " (" + shortened(*gpu.name, 40, charset_) + ")";
        if (const auto peak = known_peak(gpu)) {
            text += fmt::format(" held {}{}", gpu.stale ? "at least " : "", size_text(*peak));
            if (gpu.total > Bytes{}) {
                text += fmt::format(", {:.0f}% of its {}", 100 * ratio(*peak, *gpu.total),
                                    size_text(*gpu.total));
            }
        } else {
            text += " was used, but how much it held is unknown";
        }
        if (gpu.utilization_percent) {
            text += fmt::format("; busy {}% of the time", *gpu.utilization_percent);
        }
        return text;
    }

    // Of too many cards, the fullest few.
    void add_used(Cards cards) {
        if (cards.size() <= most_cards_named) {
            for (const RunCard* card : cards) lines_.push_back(card_text(*card));
            return;
        }
        const auto peak_of = [](const RunCard* card) { return known_peak(card->use); };
        std::ranges::stable_sort(cards, std::greater{}, peak_of);
        constexpr std::size_t listed = most_cards_named - 1;
        for (std::size_t at = 0; at < listed; ++at) lines_.push_back(card_text(*cards[at]));

        std::string rest = fmt::format("{} more cards were used", cards.size() - listed);
        if (const auto least = peak_of(cards.back())) {
            rest += fmt::format(", and held from {} to {}", size_text(*least),
                                size_text(*peak_of(cards[listed])));
        }
        lines_.push_back(std::move(rest));
    }

    void add_cards() {
        const auto has_figures = [](const GpuUse& gpu) {
            return gpu.used.value_or(false) || known_peak(gpu);
        };
        add_used(cards_that(
            [&](const GpuUse& gpu) { return has_figures(gpu) && !was_never_used(gpu); }));
        add_about(cards_that(was_never_used), never_used());
        add_about(cards_that(
                      [&](const GpuUse& gpu) { return !has_figures(gpu) && !was_never_used(gpu); }),
                  "given, but not measured");
        if (gpus_.given > gpus_.cards.size()) {
            lines_.push_back(fmt::format("no record covers {} of its {}",
                                         gpus_.given - gpus_.cards.size(),
                                         counted(gpus_.given, "card")));
        }
    }

    void add_about(const Cards& cards, std::string_view what) {
        if (!cards.empty()) lines_.push_back(fmt::format("{}: {}", names_of(cards), what));
    }

    // Accounting does not tell the cards apart.
    void add_totals() {
        if (!gpus_.peak) {
            if (gpus_.given > 0)
                lines_.push_back(counted(gpus_.given, "card") + ": given, but not measured");
            return;
        }
        if (gpus_.peak > Bytes{}) lines_.push_back(gpus_.polled ? polled_text() : fullest_text());
        if (gpus_.unused > 0U) {
            lines_.push_back(fmt::format("{} of {}: {}", *gpus_.unused,
                                         counted(gpus_.given, "card"), never_used()));
        }
    }

    [[nodiscard]] std::string fullest_text() const {
        std::string card = gpus_.given == 1 ? "its card" : "the fullest card";
        if (gpus_.given > 1) card = "the fullest of " + counted(gpus_.given, "card");
        std::string text = fmt::format("{} held {}{}", card, gpus_.whole ? "" : "at least ",
                                       size_text(*gpus_.peak));

        // Where the cards differ in size, the fullest need not be the smallest.
        if (const auto& size = gpus_.smallest_card; size >= gpus_.peak) {
            text +=
                fmt::format(", {:.0f}% of {}", 100 * ratio(*gpus_.peak, *size), size_text(*size));
        }
        if (const auto share = gpus_.busy_share(run_.allocation.elapsed)) {
            text += fmt::format("; busy {:.0f}% of the time{}", 100 * *share,
                                gpus_.given > 1 ? " on average" : "");
        }
        return text;
    }

    [[nodiscard]] std::string polled_text() const {
        std::string text = "its largest task was seen with " + size_text(*gpus_.peak);
        if (gpus_.given > 0) text = counted(gpus_.given, "card") + "; " + text;
        if (const auto share = gpus_.busy_share(run_.allocation.elapsed)) {
            text += fmt::format("; the highest polls show {:.0f}% busy", 100 * *share);
        }
        return text;
    }

    void add_step(const RunStep& step) {
        if (!step.gpu_peak) return;
        const std::string peak = size_text(*step.gpu_peak);
        lines_.push_back(gpus_.polled ? "its largest task was seen with " + peak
                                      : fmt::format("its processes held {} on one card", peak));
    }

    void add_caveats() {
        if (gpus_.polled) {
            lines_.emplace_back(
                "from Slurm's own poll (every 30 s by default), which adds up cards and misses "
                "spikes");
        }
        add_reservation();
        add_unlisted();
        add_about(cards_that([](const GpuUse& gpu) { return gpu.stale; }),
                  "stale, as the driver stopped answering");
        if (gpus_.is_host_memory) {
            lines_.emplace_back("GPU memory is the node's own here, so the need may read low");
        }
    }

    void add_reservation() {
        constexpr std::string_view looks =
            "looks like a framework's reservation, so the job may need less";
        add_about(cards_that([](const GpuUse& gpu) { return gpu.looks_reserved; }), looks);
        if (gpus_.cards.empty() && gpus_.peak_kind == GpuPeakKind::reserved) {
            lines_.push_back(fmt::format("that {}", looks));
        }
    }

    void add_unlisted() {
        constexpr std::string_view unlisted = "more was in use unlisted, as managed memory is";
        const Cards cards = cards_that(has_unlisted_memory);
        Bytes most;
        for (const RunCard* card : cards) keep_larger(most, *card->use.unlisted);
        add_about(cards, fmt::format("up to {} {}", size_text(most), unlisted));
        if (gpus_.cards.empty() && gpus_.peak_kind == GpuPeakKind::beside_unlisted) {
            lines_.emplace_back(unlisted);
        }
    }

    const Run& run_;
    const RunGpus& gpus_;
    Charset charset_;
    std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> gpu_lines(const Run& run, const RunGpus& gpus, const RunStep* step,
                                   Charset charset) {
    return GpuLines(run, gpus, charset).write(step);
}

}  // namespace highwater
