#include "common/gpu/watch.hpp"

#include <poll.h>

#include <algorithm>

#include "common/gpu/card_reader.hpp"
#include "common/sampler/helper_socket.hpp"

namespace highwater {
namespace {

constexpr Milliseconds gap_while_moving = 50ms;
constexpr Milliseconds gap_while_steady = 500ms;
constexpr Milliseconds gap_at_most = 1s;

// A call takes locks that the job needs too, so the gap is so many times as long as the calls.
constexpr int gap_per_cost = 100;

// Other cards are searched for the step's processes too, since gres.conf can number the cards in
// its own way. That matters most until the step has been found on as many as it was given.
constexpr Milliseconds search_gap = 1s;
constexpr Milliseconds search_gap_when_found = 10s;

struct WatchedCard {
    bool given;
    CardReader reader;
    CardModel model;

    [[nodiscard]] bool wanted() const { return given || model.step_was_on_it(); }
};

class Watch {
public:
    Watch(GpuDriver& driver, const GpuWatch& watch) : watch_(watch) {
        const std::vector<Card> cards = driver.cards();
        const bool pids_are_ours = is_in_first_pid_namespace();

        // Inside a devices cgroup, the driver shows only the job's cards, and counts them from 0.
        const bool only_given = cards.size() == watch.given.size();
        for (std::uint32_t place = 0; place < cards.size(); ++place) {
            const std::uint32_t index = only_given ? watch.given[place] : place;
            cards_.push_back({std::ranges::count(watch.given, index) > 0,
                              CardReader(driver, place, watch),
                              CardModel(index, cards[place], pids_are_ours, Clock::now())});
        }
    }

    // Returns whether the job's memory has moved.
    bool sample() {
        const auto now = Clock::now();
        const bool searching = now >= search_at_;
        bool moved = false;
        for (WatchedCard& card : cards_) {
            if (!card.wanted() && !searching) continue;
            const auto sample = card.reader.sample(card.wanted());
            if (!sample) {
                card.model.add_failure(Clock::now());
            } else if (card.model.add(*sample) && card.wanted()) {
                moved = true;
            }
        }
        const bool found = !watch_.given.empty() && in_use() >= watch_.given.size();
        if (searching) search_at_ = now + (found ? search_gap_when_found : search_gap);
        return moved;
    }

    // Each card that the step was found on takes the place of one that it was said to be given.
    [[nodiscard]] GpuFigures figures() const {
        GpuFigures figures;
        figures.step = {Bytes{}, Bytes{}, 0, 0us};
        std::size_t unused = rise(in_use(), watch_.given.size());
        for (const WatchedCard& card : cards_) {
            if (!card.model.step_was_on_it()) {
                if (!card.given || unused == 0) continue;
                --unused;
            }
            figures.gpus.push_back(card.model.use());
            figures.step.add_card(card.model.step_use());
        }

        // The rest are numbers that the driver does not know.
        for (auto index = watch_.given.rbegin(); unused > 0; ++index, --unused) {
            figures.gpus.emplace_back().index = *index;
            figures.step.add_card({});
        }
        std::ranges::sort(figures.gpus, {}, &GpuUse::index);
        return figures;
    }

private:
    [[nodiscard]] std::size_t in_use() const {
        return static_cast<std::size_t>(std::ranges::count_if(
            cards_, [](const WatchedCard& card) { return card.model.step_was_on_it(); }));
    }

    const GpuWatch& watch_;
    std::vector<WatchedCard> cards_;
    Clock::time_point search_at_;
};

std::unique_ptr<GpuDriver> open_driver() {
    auto nvidia = open_nvidia();
    return nvidia && !nvidia->cards().empty() ? std::move(nvidia) : open_amd();
}

}  // namespace

void watch_gpus() {
    const auto request = wire::read<GpuWatch>(next_request().value_or(""));
    if (!request) return;
    const auto started = Clock::now();
    const auto driver = open_driver();
    if (!driver) {
        GpuFigures nothing;
        nothing.no_driver = true;
        post_gpu_figures(helper_progress, nothing);
        return;
    }
    Watch watch(*driver, *request);

    bool overdue = Clock::now() - started > longest_gpu_start;
    bool asked = false;
    for (Milliseconds gap = gap_while_moving;;) {
        const auto began = Clock::now();
        gap = watch.sample() ? gap_while_moving : std::min(gap * 5 / 4, gap_while_steady);
        const auto cost = Clock::now() - began;
        overdue = overdue || cost > longest_gpu_silence;

        GpuFigures figures = watch.figures();
        figures.read_at = Clock::now();
        for (GpuUse& gpu : figures.gpus) gpu.stale = gpu.stale || overdue;
        post_gpu_figures(helper_progress, figures);
        if (asked) answer(Ready{});

        const auto affordable = std::chrono::ceil<Milliseconds>(cost * gap_per_cost);
        const Milliseconds rest = gap_at_most - std::chrono::ceil<Milliseconds>(cost);
        const Milliseconds wait = std::max(gap, std::min(affordable, rest));
        pollfd socket{helper_socket, POLLIN, 0};
        asked = poll(&socket, 1, static_cast<int>(wait.count())) > 0;
        if (asked && !next_request()) return;
    }
}

}  // namespace highwater
