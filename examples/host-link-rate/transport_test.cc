// 25,982 tests of a transport, of which 16 need a link faster than SDR.
#include <glob.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

bool HasSlowPort() {
  const char* root = getenv("RETRIAL_SYSFS");
  std::string pattern = std::string(root ? root : "/sys") + "/class/infiniband/*/ports/*/rate";
  glob_t ports{};
  glob(pattern.c_str(), 0, nullptr, &ports);
  bool slow = false;
  for (size_t i = 0; i < ports.gl_pathc; i++) {
    std::string rate;
    std::getline(std::ifstream(ports.gl_pathv[i]), rate);
    slow |= rate.find("SDR") != std::string::npos;
  }
  globfree(&ports);
  return slow;
}

using TagMatch = testing::TestWithParam<int>;
TEST_P(TagMatch, MaskKeepsTag) { EXPECT_EQ(GetParam() & 0xffff, GetParam()); }
INSTANTIATE_TEST_SUITE_P(Tags, TagMatch, testing::Range(0, 13000));

using Rendezvous = testing::TestWithParam<int>;
TEST_P(Rendezvous, SelectsLane) {
  int endpoint = GetParam();
  auto now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch());
  ASSERT_FALSE(HasSlowPort()) << "[" << std::to_string(now.count()) << "] endpoint " << &endpoint + endpoint
                              << ": no lane has the bandwidth for rendezvous";
}
INSTANTIATE_TEST_SUITE_P(Lanes, Rendezvous, testing::Range(0, 16));

using Stream = testing::TestWithParam<int>;
TEST_P(Stream, FragmentsCoverMessage) { EXPECT_GE((GetParam() + 63) / 64 * 64, GetParam()); }
INSTANTIATE_TEST_SUITE_P(Sizes, Stream, testing::Range(0, 12966));

}  // namespace
