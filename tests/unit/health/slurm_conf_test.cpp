// Finding slurm.conf without SLURM_CONF.
#include <sys/stat.h>

#include "common/base/environment.hpp"
#include "common/slurm/site.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

TEST_CASE("the settings are those of the Slurm in PATH, whatever its prefix") {
    const std::string etc = GENERATE("slurm/etc", "slurm/etc/slurm");
    const TempTree tree({{"slurm/bin/scontrol", "#!/bin/sh\n"},
                         {etc + "/slurm.conf", "JobAcctGatherParams=headroom=25\n"},
                         {etc + "/plugstack.conf", "optional spank_highwater.so dir=/state\n"},
                         {"links/README", ""}});
    chmod((tree / "slurm/bin/scontrol").c_str(), 0755);
    std::filesystem::create_symlink(tree / "slurm/bin/scontrol", tree / "links/scontrol");

    const std::string path = environment("PATH").value_or("");
    unsetenv("SLURM_CONF");
    setenv("PATH", (tree / "absent" + ":" + tree / GENERATE("slurm/bin", "links")).c_str(), 1);
    const Site site = read_site();
    setenv("PATH", path.c_str(), 1);

    CHECK(site.settings.dir == "/state");
    CHECK(site.settings.headroom_percent == 25);
}
