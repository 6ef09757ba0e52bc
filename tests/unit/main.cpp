#define CATCH_CONFIG_RUNNER
#include "tests/support/catch.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): the session catches what tests throw.
int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
