#ifndef KVHAUL_TESTS_CONFORMANCE_PREFILL_H_
#define KVHAUL_TESTS_CONFORMANCE_PREFILL_H_

#include <sys/types.h>

#include <string>

#include "base/descriptor.h"
#include "tests/conformance/commands.h"

namespace kvhaul::test {

// A prefill rank in a child process, which the destructor kills.
class Prefill {
 public:
  Prefill();
  Prefill(const Prefill&) = delete;
  Prefill& operator=(const Prefill&) = delete;
  ~Prefill() { Kill(); }

  // Waits for the answer. A child that gives none is killed.
  Status Ask(const Command& command);
  // Fails the test unless the commands succeed.
  void Do(const auto&... commands) { (Require(commands), ...); }

  const std::string& address() const { return address_; }
  bool alive() const { return pid_ != 0; }

  // Freeze and Kill return once the signal has had its effect.
  void Freeze() const;
  void Thaw() const;
  void Kill();

 private:
  void Require(const Command& command);

  pid_t pid_ = 0;
  Descriptor socket_;
  std::string address_;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_PREFILL_H_
