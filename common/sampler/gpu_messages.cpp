#include "common/sampler/gpu_messages.hpp"

namespace highwater {

// A post is a frame, after the hash of its body.
void post_gpu_figures(int file, const GpuFigures& figures) {
    const std::string frame = wire::frame(figures);
    std::string post;
    wire::put(post, std::hash<std::string>{}(frame.substr(sizeof(cereal::size_type))));
    post += frame;
    [[maybe_unused]] const ssize_t written = pwrite(file, post.data(), post.size(), 0);
}

std::optional<GpuFigures> read_gpu_figures(const Descriptor& file) {
    for (int attempt = 0; attempt < 4; ++attempt) {
        struct stat status {};
        if (fstat(file.get(), &status) != 0 || status.st_size == 0) break;
        std::string post(static_cast<std::size_t>(status.st_size), '\0');
        if (pread(file.get(), post.data(), post.size(), 0) < 0) break;

        std::string_view rest = post;
        std::size_t hash = 0;
        if (!wire::take(rest, hash)) continue;
        std::string frame(rest);
        const auto body = wire::next_frame(frame);
        if (body && std::hash<std::string>{}(*body) == hash) return wire::read<GpuFigures>(*body);
    }
    return std::nullopt;
}

}  // namespace highwater
