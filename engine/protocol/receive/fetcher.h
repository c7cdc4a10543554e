#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_

#include <memory>
#include <vector>

#include "engine/protocol/link.h"
#include "engine/protocol/receive/jobs.h"
#include "engine/protocol/receive/puller.h"

namespace kvhaul::engine {

// Moves the bytes of one link's legs. It copies or reads them from the source's pool, with a window
// on what is under way, and leaves staged courses to its puller.
class Fetcher : public std::enable_shared_from_this<Fetcher> {
 public:
  Fetcher(Context& context, Link& link)
      : context_(context),
        link_(link),
        puller_(std::make_shared<Puller>(context, link)),
        mapped_(context.config),
        direct_(context.config),
        pump_(context.timers),
        stall_(context.timers) {}

  // The course may have gained a backlog.
  void Add(std::shared_ptr<Leg> leg, Course& course);
  // Some leg has closed. Reads that it waits for now have only so long.
  void OnLegClosed();

 private:
  enum class Reads : uint8_t { kUnprepared, kPreparing, kPrepared };

  void Pump();
  static void AddBoxes(const LegJob& job, std::vector<kernels::Box>& boxes);

  void StartCopy();
  void PrepareReads();
  void StartRead();
  void OnRead(const LegJob& job, const absl::Status& status);
  void OnCopied(const LegJob& job);

  Context& context_;
  Link& link_;
  std::shared_ptr<Puller> puller_;
  JobQueue mapped_;
  JobQueue direct_;
  int copies_under_way_ = 0;
  Reads reads_ = Reads::kUnprepared;
  std::vector<std::shared_ptr<Leg>> readers_;  // Of the direct reads under way.
  Timer pump_;
  Timer stall_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_FETCHER_H_
