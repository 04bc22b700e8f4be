// Turns the samples of one card into what the job held and did there. It reads nothing itself.
#pragma once

#include "common/gpu/driver.hpp"
#include "common/gpu/owners.hpp"
#include "common/model/timeline.hpp"

namespace highwater {

struct SampledProcess {
    Owner owner = Owner::unknown;
    std::optional<Bytes> held;
    std::optional<unsigned> utilization;  // read only while the step shares the card
};

// From the driver's accounting: the true peak of a process that was on the card at some time since
// the sample before. It may have ended.
struct AccountedPeak {
    Owner owner = Owner::unknown;
    Bytes peak;
};

struct CardSample {
    Clock::time_point time;
    WallTime wall;
    std::vector<SampledProcess> processes;
    CardLoad load;
    std::optional<std::vector<AccountedPeak>> accounted;
};

class CardModel {
public:
    // Unless `pids_are_ours`, a process that is not known as the job's may be the job's even so.
    CardModel(std::uint32_t index, const Card& card, bool pids_are_ours, Clock::time_point began);

    // Returns whether what the job holds has changed.
    bool add(const CardSample& sample);
    void add_failure(Clock::time_point now);

    [[nodiscard]] GpuUse use() const;
    [[nodiscard]] bool step_was_on_it() const { return step_was_on_it_; }
    [[nodiscard]] StepGpuUse step_use() const;

private:
    void add_accounted(const CardSample& sample);
    void add_unlisted(const CardSample& sample);
    void add_work(const CardSample& sample, Microseconds gap);
    void add_reservation(Bytes held, Microseconds gap);
    [[nodiscard]] bool knows_memory() const;

    GpuUse use_;
    bool pids_are_ours_;
    Clock::time_point sampled_at_;
    bool sampled_ = false;
    bool job_was_on_it_ = false;
    bool step_was_on_it_ = false;
    bool others_were_on_it_ = false;
    bool size_was_withheld_ = false;

    Bytes held_;
    Bytes peak_;
    Bytes step_held_;
    Bytes step_peak_;
    std::optional<Bytes> high_ = Bytes{};
    TimelineOf<GpuMoment> timeline_;

    Bytes idle_unlisted_;  // while the job was not on the card
    Bytes last_unlisted_;

    std::optional<unsigned> utilization_ = 0;
    std::optional<Microseconds> busy_ = 0us;

    bool jumped_ = false;
    Microseconds time_in_use_{};
    Microseconds time_nearly_full_{};
};

}  // namespace highwater
