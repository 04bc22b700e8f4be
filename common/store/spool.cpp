#include "common/store/spool.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

#include "common/store/safe_folder.hpp"

namespace highwater {
namespace {

Result<std::string> read_inside(const Descriptor& folder, const std::string& name) {
    return open_inside(folder, name).and_then([&](const Descriptor& file) {
        return read_all(file, name);
    });
}

}  // namespace

Result<> add_to_spool(const Descriptor& state, const layout::Spool& spool,
                      const Descriptor& job_folder, const std::string& name) {
    const auto folder = open_private_folder(state, spool.folder, geteuid());
    if (!folder) return fail(folder.error());
    if (linkat(job_folder.get(), layout::record, folder->get(), name.c_str(), 0) != 0) {
        return fail_call("create", layout::path(spool.folder, name));
    }
    return {};
}

Result<> move_spooled(
    const Descriptor& spool, const std::vector<std::string>& names,
    const std::function<Result<>(const std::string& name, std::string_view line)>& deliver) {
    for (const std::string& name : names) {
        if (const auto record = read_inside(spool, name)) {
            if (auto delivered = deliver(name, *record); !delivered) return delivered;
        }
        if (unlinkat(spool.get(), name.c_str(), 0) != 0 && errno != ENOENT) {
            return fail_call("remove the spooled record", name);
        }
    }
    return {};
}

void note_spool_outcome(const Descriptor& state, const layout::Spool& spool,
                        const Result<>& outcome) {
    if (outcome) {
        unlinkat(state.get(), spool.logged_error, 0);
    } else if (read_inside(state, spool.logged_error).value_or("") != outcome.error().message) {
        static_cast<void>(
            write_private_file(state, spool.error, outcome.error().message, geteuid()));
    }
}

Result<> take_spool_error(const std::string& dir, const layout::Spool& spool) {
    const auto state = open_trusted_folder(dir);
    if (!state || !has_entry(*state, spool.error) ||
        renameat(state->get(), spool.error, state->get(), spool.logged_error) != 0) {
        return {};
    }
    return fail(fmt::format("{}; records wait in {} until {}= works again",
                            read_inside(*state, spool.logged_error).value_or("a write failed"),
                            layout::path(dir, spool.folder), spool.setting));
}

}  // namespace highwater
