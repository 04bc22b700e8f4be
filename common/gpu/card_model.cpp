#include "common/gpu/card_model.hpp"

#include <algorithm>

namespace highwater {
namespace {

// JAX takes 75% of a card in one allocation, and TensorFlow and vLLM more.
constexpr double nearly_full = 0.7;
constexpr double sudden_jump = 0.6;

// A card that the job was not given is sampled seldom, and a sample speaks for this long at most.
constexpr Microseconds longest_span = 2s;

bool is_step(Owner owner) { return owner == Owner::step; }
bool is_job(Owner owner) { return owner == Owner::step || owner == Owner::job; }
bool is_anyone(Owner /*owner*/) { return true; }

std::size_t count_of(const CardSample& sample, bool (*counts)(Owner)) {
    return static_cast<std::size_t>(
        std::ranges::count_if(sample.processes, counts, &SampledProcess::owner));
}

Bytes held_by(const CardSample& sample, bool (*counts)(Owner)) {
    Bytes sum;
    for (const SampledProcess& process : sample.processes) {
        if (counts(process.owner)) sum += process.held.value_or(Bytes{});
    }
    return sum;
}

// The step's part of the card's utilisation. The steps of a job are added up later.
std::optional<unsigned> utilization_of_step(const CardSample& sample) {
    const std::size_t own = count_of(sample, is_step);
    const std::size_t all = sample.processes.size();
    if (own == 0) return 0;
    const auto card = sample.load.utilization;
    if (!card || own == all) return card;

    std::optional<unsigned> sum = 0;
    for (const SampledProcess& process : sample.processes) {
        if (is_step(process.owner)) sum = sum_if_known(sum, process.utilization);
    }
    if (sum) return std::min(*sum, *card);
    if (count_of(sample, is_job) < all && card > 0U) return std::nullopt;
    return static_cast<unsigned>(*card * own / all);
}

}  // namespace

CardModel::CardModel(std::uint32_t index, const Card& card, bool pids_are_ours,
                     Clock::time_point began)
    : pids_are_ours_(pids_are_ours), sampled_at_(began) {
    use_.index = index;
    use_.uuid = card.uuid;
    use_.name = card.name;
    use_.total = card.total;
    use_.is_host_memory = card.is_host_memory;
}

bool CardModel::add(const CardSample& sample) {
    const auto gap =
        std::min(std::chrono::ceil<Microseconds>(sample.time - sampled_at_), longest_span);
    sampled_at_ = sample.time;
    sampled_ = true;

    for (const SampledProcess& process : sample.processes) {
        job_was_on_it_ = job_was_on_it_ || is_job(process.owner);
        step_was_on_it_ = step_was_on_it_ || is_step(process.owner);
        others_were_on_it_ = others_were_on_it_ || !is_job(process.owner);
        size_was_withheld_ = size_was_withheld_ || (is_job(process.owner) && !process.held);
    }
    const Bytes held = held_by(sample, is_job);
    add_reservation(held, gap);
    const bool moved = std::exchange(held_, held) != held;
    step_held_ = held_by(sample, is_step);
    keep_larger(peak_, held_);
    keep_larger(step_peak_, step_held_);
    timeline_.add({sample.wall, held_});

    add_accounted(sample);
    add_unlisted(sample);
    add_work(sample, gap);
    return moved;
}

void CardModel::add_failure(Clock::time_point now) {
    if (now - sampled_at_ > longest_gpu_silence) use_.stale = true;
}

// The job held at least as much as its largest process, and at most as much as all of them
// together. A process that came and went unseen may have been the job's.
void CardModel::add_accounted(const CardSample& sample) {
    if (!sample.accounted) {
        high_.reset();
        return;
    }
    Bytes together;
    for (const auto& [owner, peak] : *sample.accounted) {
        if (owner != Owner::stranger) together += peak;
        if (is_step(owner)) keep_larger(step_peak_, peak);
        if (is_job(owner) && peak > peak_) {
            peak_ = peak;
            timeline_.add({sample.wall, peak});
        }
    }
    if (high_) keep_larger(*high_, std::max(together, peak_));
}

// The processes and the card are read one after the other, so a difference counts only if the next
// sample has it too.
void CardModel::add_unlisted(const CardSample& sample) {
    const std::size_t own = count_of(sample, is_job);
    Bytes unlisted = sample.load.used.value_or(Bytes{}) - held_by(sample, is_anyone);
    if (!job_was_on_it_) {
        idle_unlisted_ = unlisted;
        others_were_on_it_ = others_were_on_it_ || unlisted >= least_unlisted;
    }
    const bool alone = own > 0 && own == sample.processes.size() && !size_was_withheld_;
    unlisted = alone ? unlisted - idle_unlisted_ : Bytes{};

    const Bytes lasting = std::min(unlisted, std::exchange(last_unlisted_, unlisted));
    if (lasting >= least_unlisted) keep_larger(use_.unlisted, {lasting});
}

void CardModel::add_work(const CardSample& sample, Microseconds gap) {
    utilization_ = utilization_of_step(sample);
    if (busy_ && utilization_) {
        *busy_ += gap * std::min(*utilization_, 100U) / 100;
    } else {
        busy_.reset();
    }
}

void CardModel::add_reservation(Bytes held, Microseconds gap) {
    if (!use_.total) return;
    jumped_ = jumped_ || held - held_ >= scaled(*use_.total, sudden_jump);
    if (held_ > Bytes{}) time_in_use_ += gap;
    if (held_ >= scaled(*use_.total, nearly_full)) time_nearly_full_ += gap;
}

bool CardModel::knows_memory() const {
    const bool may_have_missed_the_job = !pids_are_ours_ && others_were_on_it_ && !job_was_on_it_;
    return sampled_ && !may_have_missed_the_job && !size_was_withheld_;
}

GpuUse CardModel::use() const {
    GpuUse use = use_;
    if (job_was_on_it_) use.used = true;
    if (job_was_on_it_ || knows_memory()) use.busy = busy_;
    if (!knows_memory()) return use;

    use.peak = peak_;
    use.peak_high = high_;
    use.latest = held_;
    use.timeline = timeline_.points();
    if (!job_was_on_it_ && !use.stale && high_ <= Bytes{}) use.used = false;
    use.looks_reserved =
        jumped_ && time_nearly_full_ > 0us && time_nearly_full_ * 4 >= time_in_use_ * 3;
    return use;
}

StepGpuUse CardModel::step_use() const {
    if (!knows_memory()) return {};
    return {step_held_, step_peak_, utilization_, busy_};
}

}  // namespace highwater
