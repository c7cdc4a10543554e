#include "transport/loans.h"

#include "transport/frames.pb.h"
#include "transport/memory/export.h"

namespace kvhaul::transport {
namespace {

absl::Status Closed() { return absl::UnavailableError("the connection was closed"); }
absl::Status BadLoan() { return absl::InternalError("protocol violation: an unexpected loan"); }

}  // namespace

Lender::~Lender() {
  for (auto& [offset, returned] : by_offset_) returned(Closed());
}

void Lender::Describe(wire::SharedRing& description) const {
  const SharedFile file = ring_.shared_file();
  description.set_pid_namespace(PidNamespace());
  description.set_pid(file.pid);
  description.set_fd(file.fd);
  description.set_inode(file.inode);
  description.set_length(file.length);
}

void Lender::Lend(uint64_t id, Region chunk, Completion returned) {
  wire::Loan loan;
  loan.set_id(id);
  loan.set_offset(chunk.address - ring_.region().address);
  loan.set_bytes(chunk.length);
  control_.Send(wire::LOAN, loan.SerializeAsString());
  if (chunk.length == 0) return returned(0);
  by_offset_.emplace(loan.offset(), std::move(returned));
}

absl::Status Lender::OnReturn(const std::string& frame) {
  wire::Loan loan;
  if (!loan.ParseFromString(frame)) return BadLoan();
  auto lent = by_offset_.extract(loan.offset());
  if (lent.empty()) return BadLoan();
  lent.mapped()(loan.bytes());
  return absl::OkStatus();
}

std::unique_ptr<Borrower> Borrower::Open(Endpoint& control, const wire::SharedRing& description) {
  if (description.pid_namespace() != PidNamespace()) return nullptr;
  auto ring = Allocation::OfFile(
      {description.pid(), description.fd(), description.inode(), description.length()},
      /*writable=*/false);
  return ring.ok() ? std::make_unique<Borrower>(control, *std::move(ring)) : nullptr;
}

Borrower::~Borrower() {
  for (auto& [id, expected] : by_id_) expected.arrival(Closed());
}

void Borrower::Expect(uint64_t id, size_t bytes, Arrival arrival) {
  by_id_.emplace(id, Expected{bytes, std::move(arrival)});
}

absl::Status Borrower::OnLoan(const std::string& frame) {
  wire::Loan loan;
  const auto expected = loan.ParseFromString(frame) ? by_id_.find(loan.id()) : by_id_.end();
  if (expected == by_id_.end()) return BadLoan();
  Borrowed borrowed;
  if (loan.bytes() != 0) {
    const Region chunk = {ring_->region().address + loan.offset(), loan.bytes()};
    if (chunk.length != expected->second.bytes || !ring_->region().Contains(chunk))
      return BadLoan();
    borrowed = Borrowed(chunk.data(),
                        [control = control_.weak_from_this(), ring = ring_, frame](const void*) {
                          if (const auto lender = control.lock())
                            lender->Send(wire::LOAN_RETURNED, frame);
                        });
  }
  by_id_.extract(expected).mapped().arrival(std::move(borrowed));
  return absl::OkStatus();
}

}  // namespace kvhaul::transport
