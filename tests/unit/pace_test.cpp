#include "common/model/pace.hpp"

#include "common/model/timeline.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;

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

TEST_CASE("a step that the probe watches rests for a tenth of the time that it has been flat") {
    const Clock::time_point start;
    SampleTimer timer(20ms, 2s, start);
    const auto gap_at = [&](Clock::duration age, Milliseconds longest_rest) {
        Clock::time_point now;
        do {
            now = timer.due_at();
            timer.note_sample(now, {}, mib(100), longest_rest);
            timer.note_cost(50us);
        } while (now < start + age);
        return timer.due_at() - now;
    };
    CHECK(gap_at(15s, 30s) == 2s);
    CHECK(gap_at(10min, 30s) == 30s);
    CHECK(gap_at(20min, 0s) == 2s);
    CHECK(gap_at(30min, 30s) == 30s);

    const Clock::time_point woken = timer.due_at();
    timer.note_sample(woken, mib(3), mib(100), 30s);
    CHECK(timer.due_at() - woken <= 2s);
}
