// Random input for property tests. The seed is in each failure's message, and repeats the run.
#pragma once

#include <algorithm>
#include <random>
#include <string>
#include <vector>

class Seeded {
public:
    explicit Seeded(unsigned seed) : engine_(seed) {}

    std::uint64_t up_to(std::uint64_t most) {
        return std::uniform_int_distribution<std::uint64_t>(0, most)(engine_);
    }

    // Any bytes but NUL, with plenty of those that trip parsers.
    std::string name(std::size_t longest = 15) {
        constexpr std::string_view awkward = ")( \n\t\\,=\"'\x1b\xff\xc3%;";
        std::string text(up_to(longest), ' ');
        for (char& letter : text) {
            letter = up_to(1) == 0 ? awkward[up_to(awkward.size() - 1)]
                                   : static_cast<char>(1 + up_to(254));
        }
        return text;
    }

    // The lines in any order, among keys that a later kernel might add.
    std::string among_unknown_keys(std::vector<std::string> lines) {
        for (const std::string& line : std::vector(lines)) {
            const std::string key = line.substr(0, line.find_first_of(" :"));
            if (up_to(1) == 0) lines.push_back(key + "_new " + std::to_string(up_to(1U << 30U)));
            if (up_to(1) == 0) lines.push_back("new_" + key + " not a number");
        }
        std::shuffle(lines.begin(), lines.end(), engine_);
        std::string text;
        for (const std::string& line : lines) text += line + "\n";
        return text;
    }

private:
    std::mt19937_64 engine_;
};
