#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "common/base/file.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/health/fake_proc.hpp"

using namespace highwater;
using namespace highwater::doctor;
using namespace std::string_literals;

// Makes this program look like a plugin built for 24.11.5.
extern "C" const std::uint32_t plugin_version = 24U << 16U | 11U << 8U | 5U;

namespace {

using Files = std::map<std::string, std::string>;

constexpr const char* both_plugins =
    "JobAcctGatherType=jobacct_gather/highwater\nTaskPlugin=task/cgroup\n";

struct FakeNode {
    TempTree tree;
    Context context;

    explicit FakeNode(Files files) {
        files.merge(Files{{"slurm.conf", both_plugins},
                          {"plugstack.conf", "optional spank_highwater.so\n"},
                          {"cgroup.conf", "ConstrainRAMSpace=yes\n"},
                          {"cgroup/cgroup.controllers", "cpu memory\n"}});
        for (const auto& [name, text] : files) tree.write(name, text);
        add_process(tree, {1, "systemd"});
        context.site = read_site(tree / "slurm.conf");
        context.slurm = Release{24, 11, 5};
        context.installed = {tree / "plugins", tree / "slurm.conf", "/bin/sh"};
        context.hierarchies = {{CgroupVersion::v2, tree / "cgroup", {"unified"}}};
        context.processes = cli::ProcessTable(tree / "proc");
    }
};

// Each on a line, with its fix.
std::string at(Level level, const Checks& checks) {
    std::string text;
    for (const Check& check : checks) {
        if (check.level == level)
            text += fmt::format("{}: {} -> {}\n", check.name, check.finding, check.fix);
        if (check.level == Level::failed) CHECK_FALSE(check.fix.empty());
    }
    return text;
}

}  // namespace

TEST_CASE("a configuration may be spread over includes, in any letter case") {
    const FakeNode node(
        {{"slurm.conf", "INCLUDE site/acct.conf\n"},
         {"site/acct.conf", "jobacctgathertype = jobacct_gather/highwater # ours\n"},
         {"plugstack.conf", "include plugstack.d/*.conf\n"},
         {"plugstack.d/memory.conf", "optional spank_highwater.so pss=no\n"}});
    const Checks checks = check_configuration(node.context);
    CHECK(at(Level::failed, checks).empty());
    CHECK(mentions(at(Level::ok, checks), "gather-type"));
    CHECK(mentions(at(Level::ok, checks), "memory.conf:1"));
}

TEST_CASE("either plugin is enough") {
    for (const Files& files : {Files{{"slurm.conf", ""}}, Files{{"plugstack.conf", ""}}}) {
        CHECK(at(Level::failed, check_configuration(FakeNode(files).context)).empty());
    }
}

TEST_CASE("each mistake in the configuration fails, with its fix") {
    for (const auto& [files, expected] : std::vector<std::pair<Files, std::string>>{
             {{{"slurm.conf", ""}, {"plugstack.conf", "#optional spank_highwater.so"}},
              "Set JobAcctGatherType="},
             {{{"slurm.conf", "JobAcctGatherType=jobacct_gather/Highwater"}}, "finds no plugin"},
             {{{"slurm.conf", "include gone.conf"}}, "gone.conf: No such file"},
             {{{"slurm.conf", both_plugins + "JobAcctGatherParams=OverMemoryKill"s}},
              "Remove OverMemoryKill"},
             {{{"slurm.conf", both_plugins + "AccountingStorageTRES=fs/mem_pss"s}}, "no slurmdbd"},
             {{{"plugstack.conf", "\nOptional spank_highwater.so"}},
              "plugstack.conf:2 has 'Optional"},
             {{{"plugstack.conf", "spank_highwater.so"}}, "which Slurm ignores"},
             {{{"plugstack.conf", "optional spank_highwater.so intervall=1"}}, "'intervall=1'"},
             {{{"cgroup.conf", "cgroupplugin=cgroup/v1"}}, "is on cgroup v2"}}) {
        const std::string failures =
            at(Level::failed, check_configuration(FakeNode(files).context));
        INFO(expected << " among " << failures);
        CHECK(mentions(failures, expected));
    }
}

TEST_CASE("the accounting plugin must match Slurm exactly, and the SPANK plugin its release") {
    FakeNode node(Files{{"plugins/other.so", ""}});
    CHECK(mentions(at(Level::failed, check_installation(node.context)),
                   "spank_highwater.so is not in"));
    for (const auto file : {gather_file, spank_file}) {
        std::filesystem::create_symlink("/proc/self/exe",
                                        node.tree / "plugins/" + std::string(file));
    }
    CHECK(at(Level::failed, check_installation(node.context)).empty());

    node.context.slurm = parse_release("slurm-wlm 24.11.6-0rc1");
    const Checks patched = check_installation(node.context);
    CHECK(mentions(at(Level::failed, patched), "built for Slurm 24.11.5, but this is 24.11.6"));
    CHECK(mentions(at(Level::note, patched), "spank-plugin"));
    node.context.slurm = parse_release("slurm 25.05.5");
    CHECK(mentions(at(Level::failed, check_installation(node.context)), "spank-plugin"));
    CHECK_FALSE(built_for(read_file("/proc/self/exe", gib(1)).value().substr(0, 5000)));
}

TEST_CASE("what the kernel cannot measure is a note") {
    const FakeNode node(Files{{"cgroup/init.scope/memory.stat", ""}});
    CHECK(mentions(at(Level::note, check_kernel(node.context)), "Linux 5.19"));
    CHECK(at(Level::failed, check_kernel(node.context)).empty());
    node.tree.write("cgroup/init.scope/memory.peak", "0");
    CHECK(mentions(at(Level::ok, check_kernel(node.context)), "spikes between samples"));
}

TEST_CASE("a state folder may be absent, but not open to others") {
    FakeNode node({});
    node.context.settings.dir = node.tree.root() + " state";
    CHECK(at(Level::failed, check_state_folder(node.context)).empty());
    std::filesystem::create_directory(node.context.settings.dir);
    std::filesystem::permissions(node.context.settings.dir, std::filesystem::perms::all);
    CHECK(mentions(at(Level::failed, check_state_folder(node.context)),
                   "chmod go-w '" + node.context.settings.dir + "'"));
    std::filesystem::remove(node.context.settings.dir);
}

TEST_CASE("a history must be there, and sticky") {
    FakeNode node({});
    node.context.settings.dir = node.tree / "state";
    const std::string& history = node.context.settings.history = node.tree / "history";
    CHECK(mentions(at(Level::failed, check_state_folder(node.context)), "-m 1777 " + history));
    std::filesystem::create_directory(history);
    std::filesystem::permissions(history, std::filesystem::perms::all);
    CHECK(mentions(at(Level::failed, check_state_folder(node.context)), "sticky"));
    std::filesystem::permissions(history, std::filesystem::perms::sticky_bit,
                                 std::filesystem::perm_options::add);
    CHECK(mentions(at(Level::ok, check_state_folder(node.context)), history));
}

TEST_CASE("stuck helpers and a slurmd short of threads are failures") {
    const FakeNode node({});
    const std::string watching =
        "highwater-helper\0watch\0"
        "1.0.0\0"s;
    add_process(node.tree, {20, "slurmd", "", 0, 'S', 9});
    add_process(node.tree, {21, "slurmd", "", 0, 'S', 230});
    add_process(node.tree, {30, "highwater-helpe", watching + "20"});
    add_process(node.tree, {31, "highwater-helpe", watching + "20", 0, 'D'});
    add_process(node.tree, {32, "highwater-helpe", watching + "999"});
    add_process(node.tree, {33, "highwater-helpe", watching + "999", 1000});

    const std::string helpers = at(Level::failed, check_helpers(node.context, 0s));
    CHECK(std::ranges::count(helpers, '\n') == 2);
    CHECK(mentions(helpers, "helper 31 hangs"));
    CHECK(mentions(helpers, "helper 32 has outlived"));
    CHECK(at(Level::failed, check_slurmd(node.context))
              .starts_with("slurmd: pid 21 has 230 of its 256"));
}
