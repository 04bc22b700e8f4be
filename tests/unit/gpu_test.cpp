#include "common/gpu/card_model.hpp"
#include "common/slurm/job_variables.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

namespace {

// An 80 GiB card that is sampled twice a second.
struct SampledCard {
    explicit SampledCard(bool pids_are_ours = true)
        : model(0, {"GPU-0", "A100", gib(80)}, pids_are_ours, now) {}

    void run_for(Milliseconds time, const std::vector<SampledProcess>& processes,
                 CardLoad load = {}, const std::optional<std::vector<AccountedPeak>>& peaks = {}) {
        for (const auto end = now + time; now < end;) {
            now += 500ms;
            const WallTime wall(std::chrono::floor<Milliseconds>(now.time_since_epoch()));
            model.add({now, wall, processes, load, peaks});
        }
    }

    Clock::time_point now;
    CardModel model;
};

SampledProcess holder(Owner owner, std::uint64_t gibibytes, std::optional<unsigned> busy = {}) {
    return {owner, gib(gibibytes), busy};
}

}  // namespace

TEST_CASE("a card's utilisation is the step's only as far as that is known") {
    SampledCard card;
    card.run_for(10s, {holder(Owner::step, 1)}, {{}, 80});
    card.run_for(10s, {holder(Owner::stranger, 1)}, {{}, 100});
    card.run_for(10s, {holder(Owner::step, 1, 30), holder(Owner::stranger, 1, 60)}, {{}, 90});
    card.run_for(10s, {holder(Owner::step, 1), holder(Owner::job, 1)}, {{}, 100});
    CHECK(card.model.use().busy == 8s + 0s + 3s + 5s);

    card.run_for(1s, {holder(Owner::step, 1), holder(Owner::stranger, 1)}, {{}, 50});
    CHECK(!card.model.use().busy);
}

TEST_CASE("only most of a card, taken at once and kept, looks like a reservation") {
    SampledCard jax;
    jax.run_for(1s, {holder(Owner::step, 1)});
    jax.run_for(60s, {holder(Owner::step, 61)});
    CHECK(jax.model.use().looks_reserved);

    SampledCard spike;
    spike.run_for(30s, {holder(Owner::step, 1)});
    spike.run_for(2s, {holder(Owner::step, 70)});
    CHECK(!spike.model.use().looks_reserved);

    SampledCard growing;
    for (const unsigned size : {20U, 40U, 60U}) growing.run_for(1s, {holder(Owner::step, size)});
    growing.run_for(60s, {holder(Owner::step, 70)});
    CHECK(!growing.model.use().looks_reserved);
}

TEST_CASE("the driver's accounting bounds the peak from both sides") {
    SampledCard card;
    const std::vector running{holder(Owner::step, 2), holder(Owner::job, 3)};
    card.run_for(1s, running, {}, {{{Owner::step, gib(9)}, {Owner::job, gib(4)}}});
    CHECK(card.model.use().peak == gib(9));
    CHECK(card.model.use().peak_high == gib(13));

    card.run_for(1s, {}, {}, {{{Owner::unknown, gib(50)}}});
    CHECK(card.model.use().peak == gib(9));
    CHECK(card.model.use().peak_high == gib(50));
}

TEST_CASE("what the driver withholds is unknown, and not zero") {
    SampledCard withheld;
    withheld.run_for(1s, {{Owner::step, std::nullopt, std::nullopt}});
    CHECK(withheld.model.use().used == true);
    CHECK(!withheld.model.use().peak);

    SampledCard in_container(false);
    in_container.run_for(1s, {holder(Owner::unknown, 30)});
    CHECK(!in_container.model.use().used);
    CHECK(!in_container.model.use().peak);

    SampledCard lost;
    lost.run_for(1s, {holder(Owner::step, 3)});
    lost.model.add_failure(lost.now + 1s);
    CHECK(!lost.model.use().stale);
    lost.model.add_failure(lost.now + 5s);
    CHECK(lost.model.use().stale);
}

TEST_CASE("memory is unlisted only if it lasts, and nobody else is on the card") {
    SampledCard card;
    card.run_for(1s, {holder(Owner::step, 1)}, {gib(1), 0});
    card.run_for(500ms, {holder(Owner::step, 1)}, {gib(30), 0});
    card.run_for(5s, {holder(Owner::step, 1), holder(Owner::stranger, 1)}, {gib(30), 0});
    CHECK(!card.model.use().unlisted);
    card.run_for(1s, {holder(Owner::step, 1)}, {gib(11), 0});
    CHECK(card.model.use().unlisted == gib(10));
}

TEST_CASE("a process on a card belongs to the job of its cgroup") {
    const TempTree proc({{"1/cgroup", "0::/slurm/job_7/step_batch/user/task_0\n"},
                         {"2/cgroup", "3:cpu:/\n2:freezer:/slurm/job_7/step_0\n"},
                         {"3/cgroup", "0::/slurm/job_7/step_extern/user/task_special\n"},
                         {"4/cgroup", "0::/slurm/job_77/step_batch/user/task_0\n"},
                         {"5/cgroup", "0::/user.slice\n"}});
    const GpuWatch watch{{0}, 7, "/slurm/job_7", "step_batch"};
    std::vector<Owner> owners;
    for (pid_t pid = 1; pid <= 6; ++pid) owners.push_back(owner_of(pid, watch, proc.root()));
    CHECK(owners == std::vector{Owner::step, Owner::job, Owner::step, Owner::stranger,
                                Owner::stranger, Owner::unknown});
}

TEST_CASE("without cgroups, it belongs to the slurmstepd above it") {
    const auto status = [](const std::string& name, int parent, int uid) {
        return "Name:\t" + name + "\nPPid:\t" + std::to_string(parent) + "\nUid:\t" +
               std::to_string(uid) + "\t0\n";
    };
    const TempTree proc({{"11/status", status("train", 10, 5)},
                         {"20/status", status("slurmstepd", 1, 0)},
                         {"20/cmdline", "slurmstepd: [7.1]"},
                         {"21/status", status("train", 20, 5)},
                         {"30/status", status("slurmstepd", 1, 6)},
                         {"30/cmdline", "slurmstepd: [7.1]"},
                         {"31/status", status("train", 30, 6)}});
    const GpuWatch watch{{0}, 7, "", "", 10};
    CHECK(owner_of(11, watch, proc.root()) == Owner::step);
    CHECK(owner_of(21, watch, proc.root()) == Owner::job);
    CHECK(owner_of(31, watch, proc.root()) == Owner::stranger);
}

TEST_CASE("AMD's cards are read from sysfs") {
    const std::string nodes = "class/kfd/kfd/topology/nodes/";
    const TempTree sys({
        {nodes + "0/gpu_id", "0\n"},
        {nodes + "1/gpu_id", "4101\n"},
        {nodes + "1/properties", "device_id 29708\ndrm_render_minor 128\nunique_id 255\n"},
        {nodes + "1/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 68719476736\n"},
        {nodes + "2/gpu_id", "4102\n"},
        {nodes + "2/properties", "device_id 29856\ndrm_render_minor 129\n"},
        {"class/drm/renderD128/device/product_name", "AMD Instinct MI250X\n"},
        {"class/drm/renderD128/device/gpu_busy_percent", "42\n"},
        {"class/kfd/kfd/proc/100/vram_4101", "1073741824\n"},
        {"class/kfd/kfd/proc/100/vram_4102", "0\n"},
        {"class/kfd/kfd/proc/200/vram_4102", "2147483648\n"},
    });
    const auto driver = open_amd(sys.root());
    const auto cards = driver->cards();
    REQUIRE(cards.size() == 2);
    CHECK(cards[0].name == "AMD Instinct MI250X");
    CHECK(cards[0].uuid == "GPU-00000000000000ff");
    CHECK(cards[0].total == gib(64));
    CHECK(!cards[0].is_host_memory);
    CHECK(cards[1].is_host_memory);
    CHECK(driver->processes(0) == CardProcesses{{100, gib(1)}});
    CHECK(driver->processes(1) == CardProcesses{{200, gib(2)}});
    CHECK(driver->load(0).utilization == 42U);
    CHECK(!driver->load(1).utilization);
    CHECK(open_amd(sys / "none") == nullptr);
}

TEST_CASE("a post that is half written is not read") {
    const TempTree folder;
    const auto file = open_file(folder / "post", O_RDWR | O_CREAT, 0600);
    CHECK(!read_gpu_figures(*file));

    GpuFigures figures;
    figures.gpus.emplace_back().peak = gib(30);
    post_gpu_figures(file->get(), figures);
    CHECK(read_gpu_figures(*file).value().gpus.at(0).peak == gib(30));
    REQUIRE(pwrite(file->get(), "torn", 4, 20) == 4);
    CHECK(!read_gpu_figures(*file));
}

TEST_CASE("Slurm's variables for GPUs and time") {
    CHECK(parse_gpu_list("2,0,2") == std::vector<std::uint32_t>{0, 2});
    CHECK(parse_gpu_list("0,GPU-1").empty());
    CHECK(parse_gpu_list("4000000000").empty());
    CHECK(time_limit_between(100, 700) == 10min);
    CHECK(!time_limit_between(100, 100 + 365 * 86400));
    CHECK(!time_limit_between(100, std::nullopt));
}
