// Energy, GPU, Lustre and interconnect plugins can be slow, or hang. Lustre's stands for them all.

#include "plugins/jobacct_gather/devices.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <future>
#include <thread>

#include "tests/unit/catch.hpp"

using namespace highwater;

namespace {

std::function<std::uint64_t()> read_lustre;
std::atomic<int> interconnect_readings = 0;

struct EquippedNode {
    std::string type = "stand-in";
    slurm::TaskId id{};
    slurm::Account* account = slurm::jobacctinfo_create(&id);
    std::optional<Devices> devices;

    EquippedNode() {
        slurm::slurm_conf.acct_gather_filesystem_type = type.data();
        slurm::slurm_conf.acct_gather_interconnect_type = type.data();
        devices.emplace(account->tres_count, [](const std::string&) {});
        slurm::slurm_conf.acct_gather_filesystem_type = nullptr;
        slurm::slurm_conf.acct_gather_interconnect_type = nullptr;
        interconnect_readings = 0;
    }
    EquippedNode(const EquippedNode&) = delete;
    EquippedNode& operator=(const EquippedNode&) = delete;
    ~EquippedNode() { slurm::jobacctinfo_destroy(account); }

    std::uint64_t peak_after(Devices::Occasion occasion) {
        devices->read(nullptr, occasion);
        devices->fill_node(*account);
        return account->in.max.value[slurm::disk];
    }
};

}  // namespace

namespace highwater::slurm {
extern "C" {

int acct_gather_filesystem_g_get_data(DeviceData* data) {
    data[disk].in = read_lustre();
    return 0;
}
int acct_gather_interconnect_g_get_data(DeviceData* /*data*/) { return ++interconnect_readings; }
int acct_gather_energy_g_get_sum(acct_energy_type /*type*/, acct_gather_energy_t* /*energy*/) {
    return -1;
}
int acct_gather_profile_g_get(acct_gather_profile_info /*what*/, void* /*answer*/) { return 0; }
int gpu_g_usage_read(pid_t /*pid*/, DeviceData* /*data*/) { return 0; }

}  // extern "C"
}  // namespace highwater::slurm

TEST_CASE_METHOD(EquippedNode, "a device's reading that comes after its poll still counts") {
    std::promise<void> poll_is_over;
    read_lustre = [late = poll_is_over.get_future().share()]() -> std::uint64_t {
        late.wait();
        return interconnect_readings == 0 ? 900 : 0;
    };
    CHECK(peak_after(Devices::Occasion::poll) == INFINITE64);
    poll_is_over.set_value();
    CHECK(peak_after(GENERATE(Devices::Occasion::exit, Devices::Occasion::last_exit)) == 900);
    devices.reset();
}

TEST_CASE_METHOD(EquippedNode, "a device thread that is stuck survives its plugin's unloading") {
    void* const plugin = dlopen(STUCK_DEVICE, RTLD_NOW);
    REQUIRE(plugin != nullptr);
    auto* const read_device = reinterpret_cast<int (*)(int)>(dlsym(plugin, "read_device"));
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    const Descriptor driver(ends[0]);
    const Descriptor wake(ends[1]);

    // The thread owns the snapshot until its reading is over.
    auto snapshot = std::make_shared<const Snapshot>();
    const std::weak_ptr<const Snapshot> reading = snapshot;
    std::promise<void> entered;
    read_lustre = [&] {
        entered.set_value();
        return static_cast<std::uint64_t>(read_device(driver.get()));
    };
    devices->read(std::exchange(snapshot, nullptr), Devices::Occasion::poll);
    entered.get_future().wait();
    devices.reset();
    dlclose(plugin);

    REQUIRE(write_all(wake.get(), "x", "the pipe"));
    while (!reading.expired()) std::this_thread::sleep_for(1ms);
    CHECK(interconnect_readings == 0);
}
