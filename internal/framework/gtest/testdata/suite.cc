// A suite that misbehaves in the way that $FAULT names.
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static bool Fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != nullptr && strcmp(fault, name) == 0;
}

static bool dirty = false;

TEST(Cache, Empty) { printf("no newline"); }
TEST(Cache, Fill) { dirty = true; }
TEST(Cache, DISABLED_Old) { FAIL(); }

TEST(Config, Defaults) {
  if (Fault("pollute")) EXPECT_FALSE(dirty) << "at " << &dirty << " in process " << getpid();
}
TEST(Config, NeedsGpu) { GTEST_SKIP() << "no device"; }
TEST(Config, Reload) {
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  if (Fault("rank")) EXPECT_STRNE(rank, "1");
  if (Fault("segv")) raise(SIGSEGV);
  if (Fault("exit")) exit(0);
  if (Fault("hang")) pause();
  static int calls = 0;
  if (Fault("second")) EXPECT_NE(++calls, 2);
  if (Fault("throw")) throw std::runtime_error("no such key");
}
TEST(Config, Save) {}

struct Db : testing::Test {
  static void SetUpTestSuite() { ASSERT_FALSE(Fault("setup")) << "no database"; }
  static void TearDownTestSuite() { ASSERT_FALSE(Fault("teardown")) << "still locked"; }
};
TEST_F(Db, Open) {}
TEST_F(Db, Close) {}

TEST(GuardDeathTest, Aborts) { EXPECT_DEATH(Fault("death") ? void() : abort(), ""); }

struct Sized : testing::TestWithParam<int> {};
TEST_P(Sized, Fits) { EXPECT_FALSE(Fault("param") && GetParam() == 64); }
INSTANTIATE_TEST_SUITE_P(Small, Sized, testing::Values(1, 64));

struct Device : testing::Environment {
  void SetUp() override { ASSERT_FALSE(Fault("environment")) << "no driver"; }
};

struct Blank : testing::Test {
  void TestBody() override {}
};

// Each line of the file $NAMES becomes a test of the suite Named.
int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::AddGlobalTestEnvironment(new Device);
  if (FILE* names = fopen(getenv("NAMES") ? getenv("NAMES") : "", "r")) {
    char name[512];
    while (fscanf(names, "%511[^\n]\n", name) == 1) {
      testing::RegisterTest("Named", name, nullptr, nullptr, __FILE__, __LINE__, []() -> Blank* { return new Blank; });
    }
  }
  return RUN_ALL_TESTS();
}
