#include "common/model/estimator.hpp"
#include "common/model/pace.hpp"
#include "common/model/timeline.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/seeded.hpp"

using namespace highwater;

namespace {

enum class PeakCounter { none, lifetime, restartable };

// A cgroup in miniature, which counts as the kernel does. Sizes are in MiB.
class Job {
public:
    explicit Job(PeakCounter counter, std::uint64_t limit = 100'000)
        : counter_(counter), limit_(mib(limit)), estimator_(take_sample()) {}

    Job& touch(std::uint64_t size) {
        memory_.faults += mib(size).count / pages(1).count;
        node_.faults = memory_.faults;
        return charge(memory_.held.anonymous, mib(size));
    }
    Job& free(std::uint64_t size) { return release(memory_.held.anonymous, mib(size)); }
    Job& spike(std::uint64_t size) { return touch(size).free(size); }
    Job& write(std::uint64_t size) {
        node_.cached += mib(size);
        return charge(memory_.held.cache, mib(size));
    }
    Job& remove(std::uint64_t size) { return release(memory_.held.cache, mib(size)); }
    Job& fill_tmpfs_and_empty_it(std::uint64_t size) {
        return charge(memory_.held.shared, mib(size)).release(memory_.held.shared, mib(size));
    }
    Job& sample(Milliseconds gap = 2s) {
        time_ += gap;
        estimator_.add(take_sample());
        return *this;
    }

    [[nodiscard]] Need need() const { return estimator_.need(); }
    [[nodiscard]] Bytes truth() const { return truth_; }

private:
    [[nodiscard]] Bytes charged() const { return memory_.held.need() + memory_.held.cache; }

    Job& charge(Bytes& kind, Bytes size) {
        kind += size;
        node_.allocated += size;
        const Bytes evicted = charged() - limit_;
        evicted_ += evicted;
        release(memory_.held.cache, evicted);
        peak_ = std::max(peak_, charged());
        recent_peak_ = std::max(recent_peak_, charged());
        truth_ = std::max(truth_, memory_.held.need());
        return *this;
    }

    Job& release(Bytes& kind, Bytes size) {
        node_.freed += std::min(kind, size);
        kind = kind - size;
        return *this;
    }

    Sample take_sample() {
        memory_.charged = charged();
        memory_.evicted = evicted_;
        if (counter_ != PeakCounter::none) memory_.peak = peak_;
        if (counter_ == PeakCounter::restartable) memory_.recent_peak = recent_peak_;
        recent_peak_ = charged();
        return {time_, {}, memory_, node_, node_};
    }

    PeakCounter counter_;
    Bytes limit_;
    MemoryReading memory_;
    NodeActivity node_;
    Bytes evicted_, peak_, recent_peak_, truth_;
    Clock::time_point time_;
    Estimator estimator_;
};

PeakCounter any_kernel() {
    return GENERATE(PeakCounter::none, PeakCounter::lifetime, PeakCounter::restartable);
}

void check_exact(const Job& job, std::uint64_t size) {
    REQUIRE(job.truth() == mib(size));
    CHECK(job.need().estimate == mib(size));
    CHECK(job.need().low <= mib(size));
    CHECK(job.need().high >= mib(size));
}

}  // namespace

TEST_CASE("a spike between two samples is found") {
    check_exact(Job(any_kernel()).touch(50).sample().spike(400).sample(), 450);
}

TEST_CASE("a task that exits before its first sample keeps its peak") {
    check_exact(Job(any_kernel()).spike(300).sample(), 300);
}

TEST_CASE("cache is no part of the need, nor of the high bound") {
    Job job(any_kernel());
    check_exact(job.touch(50).sample().write(200).sample().write(300).sample(), 50);
    CHECK(job.need().high == mib(50));
}

TEST_CASE("a spike into a cgroup full of cache is found by what it evicted") {
    Job job(any_kernel(), 500);
    job.touch(50).write(900).sample().spike(300);
    SECTION("when the cache stays evicted") { check_exact(job.sample(), 350); }
    SECTION("when the cache fills up again") { check_exact(job.write(900).sample(), 350); }
}

TEST_CASE("a spike below an earlier peak of cache is found") {
    Job job(any_kernel());
    check_exact(job.touch(50).write(600).sample().remove(600).sample().spike(300).sample(), 350);
}

TEST_CASE("a file that is written and deleted between samples is no spike") {
    check_exact(Job(any_kernel()).touch(50).sample().write(400).remove(400).sample(), 50);
}

TEST_CASE("the same in tmpfs is one") {
    check_exact(Job(PeakCounter::lifetime).touch(50).sample().fill_tmpfs_and_empty_it(400).sample(),
                450);
}

TEST_CASE("cache that grows around a spike does not hide it") {
    check_exact(Job(any_kernel()).touch(50).sample().write(100).spike(300).write(500).sample(),
                350);
}

TEST_CASE("memory that is used over and over is not added up") {
    Job job(any_kernel());
    job.touch(50).write(600).sample().remove(600).sample();
    for (int gap = 0; gap < 20; ++gap) {
        for (int round = 0; round < 100; ++round) job.spike(2);
        job.sample();
    }
    CHECK(job.need().estimate <= mib(52));
    CHECK(job.need().high >= mib(52));
}

TEST_CASE("the top of a spike is found although churn came shortly before it") {
    Job job(PeakCounter::none);
    for (int gap = 0; gap < 5; ++gap) job.spike(3).sample(20ms);
    check_exact(job.touch(60).sample(100ms).touch(20).free(80).sample(200ms), 80);
}

TEST_CASE("a spike that ends while its sample is being read is not lost") {
    Sample during;
    during.memory.held.anonymous = mib(140);
    during.memory.drift = mib(140);
    during.memory.peak = during.memory.recent_peak = mib(150);
    Sample after;
    after.memory.faults = mib(10).count / pages(1).count;
    after.memory.peak = mib(150);
    after.memory.recent_peak = Bytes{};

    Estimator estimator(during);
    estimator.add(after);
    CHECK(estimator.need().estimate == mib(150));
}

TEST_CASE("the truth is within the bounds however seldom the samples come") {
    const PeakCounter counter = any_kernel();
    for (unsigned seed = 0; seed < 300; ++seed) {
        CAPTURE(seed);
        Seeded random(seed);
        Job job(counter, 1000);
        for (int action = 0; action < 12; ++action) {
            const std::uint64_t size = 2 + random.up_to(60);
            const std::array choices{&Job::touch, &Job::free, &Job::spike, &Job::write,
                                     &Job::remove};
            (job.*choices.at(random.up_to(choices.size() - 1)))(size);
            if (random.up_to(3) == 0) job.write(2 + random.up_to(900)).sample();
        }
        const Need need = job.write(100).sample().need();
        CHECK(need.low <= job.truth());
        CHECK(need.high >= job.truth());
        CHECK((need.low <= need.estimate && need.estimate <= need.high));
    }
}

TEST_CASE("a timeline keeps a one-sample peak through thirty days") {
    Timeline timeline;
    const auto at = [](Milliseconds time, std::uint64_t size) {
        Moment moment{WallTime(time), {}};
        moment.held.anonymous = mib(size);
        return moment;
    };
    for (Milliseconds time = 0s; time < 30 * 24h; time += 5min)
        timeline.add(at(time, time == 100h ? 900 : 10));

    const auto& points = timeline.points();
    CHECK(points.size() <= Timeline::capacity);
    CHECK(points.size() >= Timeline::capacity / 2);
    CHECK(std::ranges::is_sorted(points, {}, &Moment::time));
    CHECK(std::ranges::count(points, at(100h, 900)) == 1);
}

TEST_CASE("sampling slows down at flat memory and speeds up when it moves") {
    Pace pace(20ms, 2s);
    Milliseconds gap = 20ms;
    for (int sample = 0; sample < 30; ++sample) gap = pace.after(gap, {}, mib(100));
    CHECK(gap == 2s);
    gap = pace.after(gap, mib(200), mib(300));
    CHECK(gap < 100ms);
    CHECK(pace.after(gap, mib(50), mib(300)) == 20ms);
}

TEST_CASE("a budget allows its savings at once, and then its share") {
    Budget budget(0.01, 1s);
    const Clock::time_point now{1h};
    budget.spend(900ms, now);
    CHECK(budget.affords_at() <= now);
    CHECK(budget.affords_at(0.5) > now);
    budget.spend(200ms, now);
    CHECK(std::chrono::round<Milliseconds>(budget.affords_at() - now) == 10s);
}
