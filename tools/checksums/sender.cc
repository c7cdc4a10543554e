#include "tools/checksums/sender.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

#include "base/descriptor.h"
#include "kvhaul/agent.h"
#include "tools/checksums/contents.h"

namespace kvhaul::checksums {
namespace {

[[noreturn]] void Serve(Workload workload, const Descriptor& to_parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Agent agent = *Agent::Create({.path = Path::kStaged});
  const End& from = workload.setting().from;
  const Pool source = *agent.Allocate(workload.layout(from), from.memory);
  Fill(source);
  std::ignore = write(to_parent.get(), agent.address().data(), agent.address().size());
  while (true) {
    const Request request = workload.Next();
    const Status status = agent.Send(request.key, source, request.from)->Wait();
    if (!status.ok()) Die(status);
  }
}

}  // namespace

std::string StartSender(const Workload& workload) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) Die({Code::kResourceExhausted, "cannot make a pipe"});
  Descriptor from_child(ends[0]);
  if (const Descriptor to_parent(ends[1]); fork() == 0) {
    from_child = Descriptor();  // So the write ends the child, if the parent is gone already.
    Serve(workload, to_parent);
  }
  std::string address(PIPE_BUF, '\0');
  const ssize_t size = read(from_child.get(), address.data(), address.size());
  if (size <= 0) Die({Code::kUnavailable, "the sender did not start"});
  return address.substr(0, size);
}

}  // namespace kvhaul::checksums
