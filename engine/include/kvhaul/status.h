#ifndef KVHAUL_STATUS_H_
#define KVHAUL_STATUS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace kvhaul {

// The numbers are those of gRPC and Abseil.
enum class Code : uint8_t {
  kOk = 0,
  kCancelled = 1,           // Either side called Cancel, or shut its pool or agent down.
  kInvalidArgument = 3,     // The call itself is wrong. Nothing was started.
  kDeadlineExceeded = 4,    // The other side did not come, or finish, in time.
  kAlreadyExists = 6,       // This attempt at this key is in use.
  kResourceExhausted = 8,   // Out of memory, or past a limit.
  kFailedPrecondition = 9,  // The two sides disagree, or a forced path is not available.
  kAborted = 10,            // The sender rejected the key.
  kInternal = 13,           // CUDA, UCX or NCCL failed, or a peer broke the protocol.
  kUnavailable = 14,        // The peer cannot be reached, or is not ready. Nothing was started.
  kDataLoss = 15,           // The peer was lost in mid-request, or bytes were damaged.
  kUnauthenticated = 16,    // The two sides do not have the same token.
};

// What a scheduler should do about a result.
enum class Remedy : uint8_t {
  kNone,
  kRetryLater,   // The attempt is untouched, and the same call may work later.
  kRecompute,    // The attempt is over. Run the request again, under a new attempt or elsewhere.
  kReconfigure,  // The call or the deployment is wrong, and will stay so.
};

// Success, or an error with a message that names its cause.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == Code::kOk; }
  Code code() const { return code_; }
  const std::string& message() const { return message_; }
  Remedy remedy() const;
  std::string ToString() const;

 private:
  Code code_ = Code::kOk;
  std::string message_;
};

// Prints an error and aborts the process.
[[noreturn]] void Die(const Status& status);

// A value, or the error that prevented it. Reaching for the value of an error calls Die.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}        // NOLINT(google-explicit-constructor)
  Result(Status error) : status_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() & { return ValueOf(*this); }
  const T& operator*() const& { return ValueOf(*this); }
  T operator*() && { return std::move(ValueOf(*this)); }
  T* operator->() { return &ValueOf(*this); }
  const T* operator->() const { return &ValueOf(*this); }

 private:
  static auto& ValueOf(auto& self) {
    if (!self.value_.has_value()) Die(self.status_);
    return *self.value_;
  }

  Status status_;
  std::optional<T> value_;
};

}  // namespace kvhaul

#endif  // KVHAUL_STATUS_H_
