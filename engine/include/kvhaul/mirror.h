#ifndef KVHAUL_MIRROR_H_
#define KVHAUL_MIRROR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/pool.h"
#include "kvhaul/status.h"

namespace kvhaul {

// How far a backup or a reload has come. Thread-safe.
class Progress {
 public:
  // Later work on the stream waits until this layer and all before it are copied. Does not block,
  // and cannot be captured in a graph.
  Status WaitLayer(int layer, Stream stream) const;
  std::optional<Status> Poll() const;  // The result, or nothing while the copy runs.
  Status Wait() const;

 private:
  friend class Mirror;
  struct Impl;
  explicit Progress(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

// A request in a mirror. Copies share it. Its room is freed when the last has gone and no reload
// reads it.
class Snapshot {
 public:
  const Selection& selection() const;  // Where it lies in the mirror's host pool.
  const Progress& backup() const;      // Once that has ended OK, its slots may be reused.

 private:
  friend class Mirror;
  struct Impl;
  explicit Snapshot(std::shared_ptr<Impl> impl);
  std::shared_ptr<Impl> impl_;
};

// The host tier of a pool. Backups and reloads run on streams of its own, after the work now
// queued on the caller's. Of a host pool, they are done on return. Thread-safe.
class Mirror {
 public:
  struct Entry {
    Snapshot snapshot;
    Selection to;  // Any slots of the device pool that no other entry has.
  };

  // Allocates and pins `layout`, which has some or all of the pool's groups, in any size, format
  // and page size. Its groups must not share buffers. `device` must outlive the mirror.
  static Result<Mirror> Create(const Pool& device, const Layout& layout);

  Mirror(Mirror&&) noexcept;
  Mirror& operator=(Mirror&&) noexcept;
  ~Mirror();  // Waits for its copies.

  // Takes some of the mirror's groups, or by default all. Fails with kResourceExhausted if there is
  // no room.
  Result<Snapshot> Backup(const Selection& from, Stream after = nullptr,
                          const std::vector<std::string>& groups = {});
  // Loads the whole batch layer by layer. The backups need not be done.
  Result<Progress> Reload(std::span<const Entry> batch, Stream after = nullptr);

  const Pool& host() const;
  int64_t available(std::string_view group) const;  // Free pages, or state slots.

 private:
  struct Impl;
  explicit Mirror(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvhaul

#endif  // KVHAUL_MIRROR_H_
