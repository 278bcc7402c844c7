// A suite that misbehaves in the way that $FAULT names. It builds with Catch2 v2, or v3 under -DV3.
#ifdef V3
#include <catch2/catch_test_macros.hpp>
#include <catch2/internal/catch_test_registry.hpp>
#else
#include <catch2/catch.hpp>
#endif
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

static bool fault(const char* name) {
  const char* value = getenv("FAULT");
  return value != nullptr && strcmp(value, name) == 0;
}

static bool dirty = false;

TEST_CASE("vector grows", "[fast]") { printf("no <newline> & "); }
TEST_CASE("locale is changed", "[fast]") { dirty = true; }
TEST_CASE("formats numbers", "[fast]") {
  INFO("process " << getpid());
  REQUIRE_FALSE((fault("pollute") && dirty));
}
TEST_CASE("parse a, b [c] - d*") {
  SECTION("empty") {}
  SECTION("nested") {
    SECTION("deep") { CHECK(!fault("many")); }
  }
}
TEST_CASE("a very long test case name that goes on well past the eighty columns of the console reporter and wraps") {
  CHECK(!fault("many"));
}
TEST_CASE("Device: a long name after a colon is wrapped with a hanging indent, as a section would be") {
  SECTION("inner") { CHECK(!fault("many")); }
}
TEST_CASE("reduce - cub::detail::tuple<thrust::device_vector<unsigned_long_long>,thrust::host_vector<float>>") {
  CHECK(!fault("many"));
}
SCENARIO("user logs in") {
  GIVEN("a user") {
    WHEN("the password is wrong") { CHECK(!fault("many")); }
  }
}
TEST_CASE("known bug", "[!mayfail]") { CHECK(1 == 2); }
TEST_CASE("must fail", "[!shouldfail]") { CHECK(fault("fixed")); }
TEST_CASE("hidden", "[.]") { FAIL("hidden"); }
TEST_CASE("reads header") {
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  if (fault("rank")) CHECK(rank[0] != '1');
  if (fault("segv")) raise(SIGSEGV);
  if (fault("term")) raise(SIGTERM);
  if (fault("exit")) exit(0);
  if (fault("hang") && write(1, "waiting\n", 8)) pause();
  if (fault("throw")) throw std::runtime_error("no such key");
#ifdef V3
  if (fault("skip")) SKIP("no device");
#endif
}
TEST_CASE("zip last") {}

// Each line of the file $NAMES becomes a test case.
static const bool named = [] {
  FILE* names = fopen(getenv("NAMES") ? getenv("NAMES") : "", "r");
  char name[512];
  while (names != nullptr && fscanf(names, "%511[^\n]\n", name) == 1) {
    Catch::AutoReg(Catch::makeTestInvoker(+[] {}), CATCH_INTERNAL_LINEINFO, Catch::StringRef(), Catch::NameAndTags{strdup(name)});
  }
  return true;
}();
