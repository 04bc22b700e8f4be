// A statically linked C library cannot load the host's NSS modules, and so would know no user from
// LDAP or SSSD. The linker's --wrap sends its look-ups here, and these ask the host's own programs.

#include <pwd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/base/program.hpp"
#include "common/base/text.hpp"

namespace {

using namespace highwater;

std::string first_line_of(std::vector<std::string> words) {
    const auto lines = output_lines({std::move(words), 10s});
    return lines && !lines->empty() ? lines->front() : "";
}

}  // namespace

extern "C" {

int __wrap_getpwuid_r(uid_t uid, passwd* entry, char* buffer, std::size_t size, passwd** found) {
    *found = nullptr;
    std::string line = first_line_of({"getent", "passwd", std::to_string(uid)});
    if (std::ranges::count(line, ':') != 6) return 0;
    if (line.size() >= size) return ERANGE;
    std::ranges::replace(line, ':', '\0');
    std::memcpy(buffer, line.c_str(), line.size() + 1);

    std::array<char*, 7> fields{};
    for (char*& field : fields) field = std::exchange(buffer, buffer + std::strlen(buffer) + 1);
    const auto gid = parse_number<gid_t>(fields[3]);
    if (!gid) return 0;
    *entry = {fields[0], fields[1], uid, *gid, fields[4], fields[5], fields[6]};
    *found = entry;
    return 0;
}

passwd* __wrap_getpwuid(uid_t uid) {
    static std::array<char, 16384> buffer;
    static passwd entry;
    passwd* found = nullptr;
    __wrap_getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
    return found;
}

int __wrap_getgrouplist(const char* user, gid_t gid, gid_t* groups, int* count) {
    std::vector<gid_t> all{gid};
    const std::string line = first_line_of({"id", "-G", "--", user});
    for (const std::string_view word : split(line, ' ')) {
        if (const auto group = parse_number<gid_t>(word); group && group != gid) {
            all.push_back(*group);
        }
    }
    const int room = std::exchange(*count, static_cast<int>(all.size()));
    std::copy_n(all.begin(), std::min(room, *count), groups);
    return room < *count ? -1 : *count;
}

}  // extern "C"
