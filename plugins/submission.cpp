#include "plugins/submission.hpp"

namespace highwater {

Submission& submission() {
    static Submission only;
    return only;
}

}  // namespace highwater
