#ifndef KVHAUL_TESTS_CONFORMANCE_CHILD_H_
#define KVHAUL_TESTS_CONFORMANCE_CHILD_H_

#include <string>

#include "tests/conformance/commands.h"
#include "tests/conformance/process.h"

namespace kvhaul::test {

// A rank in a process of its own.
class Child : public Process {
 public:
  using Process::Process;

  // Waits for the answer. A child that gives none is killed.
  Status Ask(const Command& command);
  // Fails the test unless the commands succeed.
  void Do(const auto&... commands) { (Require(commands), ...); }
  Usage Measure();

  std::string address() const { return answer_.address.str(); }

 private:
  void Require(const Command& command);

  Answer answer_;
};

// The child's own end. Obeys commands until their socket closes.
void ServeAsChild();

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_CHILD_H_
