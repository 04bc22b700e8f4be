// highwater-mail, called as slurmctld calls it, with stand-ins for every program that it runs.
#include "common/base/program.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/cli/stand_ins.hpp"

namespace highwater {
namespace {

struct MailSite : StandIns {
    MailSite() {
        add("mail", R"(printf '%s|' "$@" >sent; cat >>sent)");
        add("highwater", R"(echo "$1 $2")");
        add("sacct", "echo 2025-01-31T12:00:00");
        add("squeue", "");
        add("sleep", "");
    }

    // Returns the mail's arguments, and then its body.
    [[nodiscard]] std::string send(const std::string& subject, const std::string& type) const {
        REQUIRE(output_lines({{"sh", HIGHWATER_MAIL, "-s", subject, "user1"},
                              5min,
                              {"SLURM_JOB_MAIL_TYPE=" + type, "SLURM_JOB_ID=9",
                               "SLURM_ARRAY_JOB_ID=7", "SLURM_ARRAY_TASK_ID=2"}}));
        return read("sent");
    }
};

TEST_CASE("an end mail reports on the job, the task or the whole array") {
    const MailSite site;
    CHECK(site.send("Slurm Job_id=9 Name=$(x) Slurm Array Summary *", "Ended") ==
          "-s|Slurm Job_id=9 Name=$(x) Slurm Array Summary *|user1|show 9\n");
    CHECK(site.send("Slurm Array Task Job_id=7_2", "Failed").ends_with("|show 7_2\n"));
    CHECK(site.send("Slurm Array Summary Job_id=7_*", "Ended").ends_with("|advise 7\n"));
    CHECK(site.send("Slurm Job_id=9", "Began") == "-s|Slurm Job_id=9|user1|");
}

TEST_CASE("the report waits until the job has left its nodes and accounting has its end") {
    const MailSite site;
    site.add("squeue", "echo -n q >>asked; [ $(wc -c <asked) -gt 1 ] || echo 9");
    site.add("sacct", "echo -n a >>asked; [ $(wc -c <asked) -gt 3 ] && echo 2025 || echo Unknown");
    site.add("highwater", "cat asked");
    CHECK(site.send("Slurm Job_id=9", "Ended").ends_with("|qqaqa\n"));
}

TEST_CASE("the mail goes out though accounting is down and the report crashes") {
    const MailSite site;
    site.add("sacct", "exit 1");
    site.add("highwater", "echo half a rep; kill -KILL $$");
    const std::string mail = site.send("Slurm Job_id=9", "Ended");
    CHECK(mentions(mail, "|user1|The memory report could not be made"));
}

TEST_CASE("a site can name its mailer, whose failure is reported, and no address is an option") {
    const MailSite site;
    site.add("broken", "echo no route >&2; exit 1");
    const auto failed = output_lines({{"sh", HIGHWATER_MAIL, "--mailer=broken", "-s", "x", "u"}});
    CHECK(mentions(failed.error().message, "no route"));
    const auto refused = output_lines({{"sh", HIGHWATER_MAIL, "-s", "x", "-v"}});
    CHECK(mentions(refused.error().message, "--mail-user"));
    CHECK(site.read("sent").empty());
}

}  // namespace
}  // namespace highwater
