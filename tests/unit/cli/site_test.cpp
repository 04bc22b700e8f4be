// Slurm's configuration files, and running its commands.
#include "common/slurm/site.hpp"

#include "common/base/program.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;

TEST_CASE("settings are found through includes, continued lines and any letter case") {
    const TempTree etc({
        {"slurm.conf", "clustername=Big\nINCLUDE %c.conf\n# PlugStackConfig=wrong.conf\n"},
        {"big.conf", "jobacctgatherparams = headroom=25,UsePss\r\nPlugStackConfig=stack.conf\n"},
        {"stack.conf", "include stack.d/*.conf\ninclude nothing.d/*\n"},
        {"stack.d/a.conf", "optional other.so dir=/wrong\n"},
        {"stack.d/b.conf", "\noptional /lib/spank_highwater.so \\\n  dir=/state/%n # dir=/no\n"},
    });
    const Site site = read_site(etc / "slurm.conf");
    CHECK(site.settings.dir == "/state/%n");
    CHECK(site.settings.headroom_percent == 25);
    CHECK(site.spank_line.value().number == 2);
    CHECK(site.plugstack.problems.empty());
    CHECK(settings_here("/mine", site).dir == "/mine");
}

TEST_CASE("a file that includes itself or is missing is a problem, and the rest still counts") {
    const TempTree etc({{"slurm.conf", "Include slurm.conf\nInclude gone.conf\nA=1\n"}, {"x", ""}});
    const Config config = read_config(etc / "slurm.conf");
    CHECK(config.problems.size() == 2);
    CHECK(config.value("a") == "1");
}

TEST_CASE("a program gets its words and environment as they are") {
    const auto lines =
        output_lines({{"sh", "-c", R"(printf '%s\n\n%s' "$0" "$A${HOME-}")", "$(id) a|b"},
                      10s,
                      {"A=last", "HOME"}});
    CHECK(lines.value() == std::vector<std::string>{"$(id) a|b", "", "last"});
}

TEST_CASE("a program that fails, is missing or is late gives its cause") {
    CHECK(output_lines({{"sh", "-c", "echo one >&2; echo two >&2; exit 1"}}).error().message ==
          "sh failed with \"two\"");
    CHECK(output_lines({{"/no/such/program"}}).error().code == ENOENT);
    CHECK(output_lines({{"sleep", "600"}, 50ms}).error().code == ETIMEDOUT);
    CHECK(output_lines({{"sh", "-c", "exec sleep 600 >&- 2>&-"}, 50ms}).error().code == ETIMEDOUT);
}
