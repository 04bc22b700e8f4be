#include "common/kernel/runtime.hpp"

#include <algorithm>

#include "tests/unit/catch.hpp"

using namespace highwater;

namespace {

// Arguments are divided by spaces here, and variables by semicolons.
bool follows(std::string command, std::string environment = "HOME=/") {
    const std::string name = command.substr(0, command.find(' '));
    std::ranges::replace(command, ' ', '\0');
    std::ranges::replace(environment, ';', '\0');
    return heap_follows_limit(name, command, environment);
}

}  // namespace

TEST_CASE("a JVM sizes its heap by the limit unless it is given a size that it reads") {
    CHECK(follows("java -jar tool.jar"));
    CHECK(follows("java -Xms1g -XX:MaxRAMPercentage=80 Main"));
    CHECK(follows("java -jar tool.jar -Xmx4g"));
    CHECK(follows("java Main", "JAVA_OPTS=-Xmx4g"));

    CHECK_FALSE(follows("java -cp a.jar:b.jar -Xmx4g Main"));
    CHECK_FALSE(follows("java -jar -XX:MaxHeapSize=1g tool.jar"));
    CHECK_FALSE(follows("java Main", "A=b;_JAVA_OPTIONS=-Dx=y -Xmx4g"));
    CHECK_FALSE(follows("java -version"));
}

TEST_CASE("so do node and .NET, and no other program") {
    CHECK(follows("node app.js -v"));
    CHECK_FALSE(follows("node app.js", "NODE_OPTIONS=--max-old-space-size=900"));
    CHECK(follows("dotnet app.dll", "DOTNET_GCHeapHardLimitPercent=32"));
    CHECK_FALSE(follows("dotnet app.dll", "DOTNET_GCHeapHardLimit=10000000"));
    CHECK_FALSE(follows("python3 java.py"));
}
