#include "common/base/oom_shield.hpp"

#include <unistd.h>

#include <array>

namespace highwater {
namespace {

constexpr std::string_view killable_score = "-999\n";
constexpr std::string_view unkillable_score = "-1000\n";

}  // namespace

OomShield& OomShield::of_this_process() {
    static auto* const shield = new OomShield("/proc/self/oom_score_adj");
    return *shield;
}

OomShield::OomShield(const char* score_file) : score_(open(score_file, O_RDWR | O_CLOEXEC)) {}

bool OomShield::replace_score(std::string_view expected, std::string_view wanted) const {
    std::array<char, 16> text{};
    return pread(score_.get(), text.data(), text.size(), 0) > 0 &&
           std::string_view(text.data(), text.size()).starts_with(expected) &&
           pwrite(score_.get(), wanted.data(), wanted.size(), 0) > 0;
}

void OomShield::lock() {
    const std::lock_guard lock(mutex_);
    if (holders_++ == 0 && !raised_) raised_ = replace_score(killable_score, unkillable_score);
}

void OomShield::unlock() {
    const std::lock_guard lock(mutex_);
    if (--holders_ == 0 && raised_) raised_ = !replace_score(unkillable_score, killable_score);
}

}  // namespace highwater
