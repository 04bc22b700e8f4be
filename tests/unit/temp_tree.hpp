// A folder of files, declared in one expression and removed afterwards.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>

class TempTree {
public:
    explicit TempTree(const std::map<std::string, std::string>& files = {})
        : root_(std::filesystem::temp_directory_path() / "highwater-XXXXXX") {
        if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot make " + root_);
        for (const auto& [name, text] : files) write(name, text);
    }
    TempTree(const TempTree&) = delete;
    TempTree& operator=(const TempTree&) = delete;
    ~TempTree() {
        std::error_code ignored;
        std::filesystem::remove_all(root_, ignored);
    }

    [[nodiscard]] const std::string& root() const { return root_; }
    [[nodiscard]] std::string operator/(const std::string& name) const {
        return root_ + "/" + name;
    }

    // Rewrites the file in place, as the kernel seems to, so held descriptors see the change.
    void write(const std::string& name, const std::string& text) const {
        const std::filesystem::path path = *this / name;
        std::filesystem::create_directories(path.parent_path());
        std::ofstream(path, std::ios::binary) << text;
    }

private:
    std::string root_;
};
