// What users type and save: side specs, addresses and traces.

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "cli/bench/address.h"
#include "cli/bench/trace.h"
#include "cli/side.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvhaul::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Refusals = std::vector<std::pair<std::string, std::string>>;

TEST(SideTest, EveryKeyIsOptional) {
  EXPECT_EQ(Side::Parse("")->ToString(), "tp=1,pp=1,page=16,format=layer-first");
  EXPECT_FALSE(Side::Parse("tp=2")->memory);
}

TEST(SideTest, ReadsAllKeysInAnyOrder) {
  const Side expected = {4, 3, 2, 8, 64, "vllm-hnd", Memory::kPinned};
  EXPECT_EQ(*Side::Parse("memory=pinned, page = 64,format=vllm-hnd,interleave=8,cp=2,pp=3,tp=4,"),
            expected);
}

TEST(SideTest, ContextRanksAreAmongTheTensorRanks) {
  EXPECT_EQ(Side::Parse("cp=4")->ranks(), 4);
  EXPECT_EQ(Side::Parse("tp=8,cp=4")->ranks(), 8);
}

TEST(SideTest, NamesWhatIsWrong) {
  for (const auto& [text, cause] : Refusals{
           {"tp", "\"tp\" is not key=value"},
           {"dp=2", "\"dp\" is not one of tp, pp"},
           {"tp=2,tp=4", "tp is given twice"},
           {"tp=two", "tp: \"two\" is not a whole number"},
           {"page=0", "page: \"0\""},
           {"page=4294967312", "page: \"4294967312\""},
           {"format=", "format: the value is empty"},
           {"memory=disk", "host, pinned, cuda"},
           {"tp=1024,pp=2", "2048 ranks"},
           {"tp=\x1b[2J", R"("\033[2J")"},
       }) {
    EXPECT_THAT(Side::Parse(text).status().message(), HasSubstr(cause));
  }
}

TEST(AddressTest, NeedsAHostAndAPort) {
  for (const char* text : {"node7:7700", "127.0.0.1:0", "[::1]:65535"}) {
    EXPECT_EQ(Address::Parse(text)->ToString(), text);
  }
  for (const char* text : {"", "node7", "7700", ":7700", "a:", "a:65536", "::1:80", "[::1:80"}) {
    EXPECT_FALSE(Address::Parse(text).ok()) << text;
  }
}

TEST(AddressTest, ListensOnLoopbackWhereThatWillDo) {
  EXPECT_EQ(Address{"127.0.1.1"}.ListenerToReach()->host, "127.0.0.1");
  EXPECT_EQ(Address{"::1"}.ListenerToReach()->host, "::1");
  EXPECT_EQ(Address{"192.0.2.1"}.ListenerToReach()->host, "0.0.0.0");
  EXPECT_EQ(Address{"2001:db8::1"}.ListenerToReach()->host, "::");
}

Result<std::vector<int64_t>> Read(const std::string& text, int64_t limit = 10) {
  std::istringstream stream(text);
  return ReadTrace(stream, limit);
}

TEST(TraceTest, ReadsFilesAsPeopleSaveThem) {
  for (const char* text : {
           "{\"timestamp\": 0, \"input_length\": 5, \"hash_ids\": [0]}\n{\"input_length\": 70}\n",
           "{\"input_length\": 5}\n{\"input_length\": 70}",
           "\xEF\xBB\xBF{\"input_length\": 5}\r\n{\"input_length\": 70}\r\n",
           "\xEF\xBB\xBF\n  {\"input_length\": 5} \r\n\r\n\t\n{\"input_length\": 70.0}\n\n",
       }) {
    EXPECT_THAT(*Read(text), ElementsAre(5, 70)) << text;
  }
}

TEST(TraceTest, ReadsNoFurtherThanItNeeds) {
  EXPECT_THAT(*Read("{\"input_length\": 5}\n{\"input_le", 1), ElementsAre(5));
}

TEST(TraceTest, NamesTheLineAndTheKey) {
  const std::string good = "{\"input_length\": 5}\n\n";
  for (const auto& [text, cause] : Refusals{
           {"", "no requests"},
           {" \r\n\n", "no requests"},
           {good + "{\"input_length\": 5", "line 3: invalid JSON"},
           {good + R"({"input_length": 5, "output_length": NaN})", "NaN}"},
           {good + R"({"input_length": 1e999})", "line 3: a number is too large"},
           {good + "[5]", "line 3: a JSON array"},
           {good + "{\"output_length\": 5}", "line 3: input_length is missing"},
           {good + "{\"input_length\": 0}", "line 3: input_length must be a positive whole number"},
           {good + "{\"input_length\": -4}", "not -4"},
           {good + "{\"input_length\": 2.5}", "not 2.5"},
           {good + "{\"input_length\": 1e300}", "not 1e+300"},
           {good + R"({"input_length": "5"})", "not \"5\""},
           {good + "{\"input_length\": [5]}", "not an array"},
           {good + std::string(2 << 20, 'x'), "line 3 is longer than"},
       }) {
    EXPECT_THAT(Read(text).status().message(), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace kvhaul::cli
