#include "cli/command.hpp"
#include "tests/unit/catch.hpp"

using namespace highwater;

TEST_CASE("a picture is never written under the name of another format") {
    const auto refusal = [](cli::Action (*declare)(CLI::App&), const std::string& words) {
        CLI::App command;
        const cli::Action action = declare(command);
        try {
            command.parse(words);
        } catch (const CLI::ValidationError& error) {
            return std::string(error.what());
        }
        return std::string();
    };
    CHECK(mentions(refusal(cli::declare_plot, "1 -o x.png"), "'x.png'; the picture is SVG"));
    CHECK(mentions(refusal(cli::declare_plot, "1 -o x.PDF"), "end its name in .svg"));
    CHECK(mentions(refusal(cli::declare_leak, "--plot x.jpg"), "--plot cannot be 'x.jpg'"));
    for (const std::string name : {"x.svg", "x.png.svg", "old.png/x", "job.123", "-"}) {
        CHECK(refusal(cli::declare_plot, "1 -o " + name).empty());
    }
}
