// Users' text stays text in a shell, in SVG and in metrics, and files are replaced safely.
#include "cli/plot/chart.hpp"
#include "cli/shell/output_file.hpp"
#include "cli/shell/table.hpp"
#include "cli/show/export.hpp"
#include "common/base/file.hpp"
#include "common/base/program.hpp"
#include "common/render/prometheus.hpp"
#include "common/render/svg.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/temp_tree.hpp"

using namespace highwater;
using namespace highwater::cli;

namespace {

Record killed_job(const std::string& name) {
    Record record;
    record.job.id = 7;
    record.job.name = name;
    record.usage.need = Need{mib(90), mib(90), std::nullopt};
    record.usage.limit = mib(100);
    record.usage.oom_kills = 1;
    record.usage.oom_victims = {{42, name, WallTime(9s), OomScope::job}};
    record.usage.timeline = {{WallTime(1s), {}}, {WallTime(9s), {}}};
    record.usage.timeline.back().held.shared = mib(90);
    return record;
}

std::string env_of(const Record& record) {
    return exported(job_from_records({record}, Origin::file, "", {}), nullptr, Notation::env);
}

}  // namespace

TEST_CASE("a shell reads any name back as it was, even through an unquoted eval") {
    const TempTree folder({{"';echo caught;'", ""}, {"x", ""}});
    const std::string name = GENERATE(as<std::string>{}, "<b>$(touch x)\"", "a|b", "it's `id`",
                                      "a * [x] ?", "\\", "grün", "~", "");
    const std::string env = env_of(killed_job(name));
    const std::string script =
        R"sh(cd "$1"; eval $0; printf '%s\n' "$HIGHWATER_JOB_NAME" "$HIGHWATER_OOM_VICTIMS")sh";
    CHECK(output_lines({{"sh", "-c", script, env, folder.root()}}).value() ==
          std::vector{name, name});
}

TEST_CASE("env leaves the unknown empty, and shows control codes as text") {
    const std::string env = env_of(killed_job("a\n\033"));
    CHECK(mentions(env, "HIGHWATER_NEED_BYTES=94371840\n"));
    CHECK(mentions(env, "HIGHWATER_NEED_HIGH_BYTES=''\n"));
    CHECK(mentions(env, "HIGHWATER_JOB_NAME='a\\x0a\\x1b'\n"));
}

TEST_CASE("a chart escapes names, and has a legend only for what the job held") {
    const std::string svg =
        draw_chart(job_from_records({killed_job("<b>&\xff")}, Origin::file, "", {}), nullptr)
            .value();
    CHECK(mentions(svg, "1 OOM kill: &#60;b&#62;&#38;\\xff"));
    CHECK_FALSE(mentions(svg, "<b>"));
    CHECK(mentions(svg, "shared and tmpfs"));
    CHECK_FALSE(mentions(svg, "swapped"));
}

TEST_CASE("a chart copes with one sample and a distant limit, but not with no sample") {
    Record record = killed_job("x");
    record.usage.oom_victims.clear();
    record.usage.limit = gib(512);
    record.usage.timeline.resize(1);
    const std::string svg =
        draw_chart(job_from_records({record}, Origin::file, "", {}), nullptr).value();
    CHECK(mentions(svg, "limit 512G, above this scale"));
    CHECK_FALSE(mentions(svg, "\"nan"));
    record.usage.timeline.clear();
    CHECK_FALSE(draw_chart(job_from_records({record}, Origin::file, "", {}), nullptr));
}

TEST_CASE("a chart never stacks cache above the limit") {
    Record record = killed_job("x");
    record.usage.timeline.back().held.cache = mib(10);
    const std::string full =
        draw_chart(job_from_records({record}, Origin::file, "", {}), nullptr).value();
    record.usage.timeline.back().held.cache = mib(40);
    CHECK(draw_chart(job_from_records({record}, Origin::file, "", {}), nullptr).value() == full);
}

TEST_CASE("axes have a readable number of ticks at every scale") {
    CHECK(svg::size_ticks(mib(450)).back().label == "500M");
    CHECK(svg::size_ticks(gib(30)).at(1).label == "5G");
    CHECK(svg::time_ticks(100min).at(1).label == "15m");
    for (unsigned power = 0; power < 64; ++power) {
        CAPTURE(power);
        const auto sizes = svg::size_ticks(Bytes{1ULL << power}).size();
        const auto times = svg::time_ticks(Milliseconds(1LL << std::min(power, 44U))).size();
        CHECK(std::min(sizes, times) >= 2);
        CHECK(std::max(sizes, times) <= 10);
    }
}

TEST_CASE("a label cannot end its quotes or its line") {
    CHECK(mentions(gauge("x", "Help.", {{1, {{"user", "a\"\\\n"}}}}),
                   R"(highwater_x{user="a\"\\\\x0a"} 1)"));
}

TEST_CASE("text is clipped between characters") { CHECK(clipped("äöüß", 3) == "äö+"); }

TEST_CASE("a file is replaced whole, and never through a link") {
    const TempTree folder({{"out", "old"}, {"other", "precious"}});
    const Descriptor reader = open_file(folder / "out").value();
    REQUIRE(write_output(folder / "out", "new"));
    CHECK(read_all(reader, "out").value() == "old");
    CHECK(read_file(folder / "out").value() == "new");
    CHECK(list_folder(folder.root()).value().size() == 2);

    std::filesystem::create_symlink("other", folder / "link");
    CHECK_FALSE(write_output(folder / "link", "new"));
    CHECK(read_file(folder / "other").value() == "precious");
}
