#include "kvhaul/mirror.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "base/status_macros.h"
#include "engine/cache/host_room.h"
#include "engine/cache/progress.h"
#include "engine/cache/relay.h"
#include "engine/cache/runner.h"
#include "engine/status.h"

namespace kvhaul {

using engine::Job;
using engine::Jobs;
using engine::PoolBody;
using engine::ToPublic;

namespace {

void AppendSlots(const Group& group, const engine::Placement& placement,
                 const std::vector<int32_t>& table, std::vector<int32_t>& slots) {
  if (table.empty()) return;
  const int per_entry = placement.rows_per_entry(group);
  const int64_t first_entry = placement.Entries(group).begin;
  const engine::Range rows =
      engine::RowShard(group).Local(engine::LiveRows(group, placement.tokens, placement.prefix));
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    slots.push_back(table[row / per_entry - first_entry] * per_entry + row % per_entry);
  }
}

// Each step leaves the bus idle for microseconds, so thin layers share one.
int LayersInStep(const Jobs& jobs, int layers) {
  int64_t bytes = 0;
  for (const Job& job : jobs.list) bytes += job.box.bytes();
  return std::clamp<int64_t>(engine::Relay::kSlotBytes * layers / std::max<int64_t>(bytes, 1), 1,
                             layers);
}

}  // namespace

struct Snapshot::Impl {
  std::shared_ptr<const engine::HostRoom> room;
  std::shared_ptr<const Selection> pages;
  std::vector<std::string> groups;
  Progress backup;
};

struct Mirror::Impl {
  struct Reading {
    Progress reload;
    std::vector<Snapshot> snapshots;
  };

  ~Impl() {
    if (!device.gpu) return;
    const transport::GpuScope scope(device.gpu);
    for (Stream stream : {backups.get(), reloads.get()}) {
      if (stream != nullptr) cudaStreamSynchronize(stream);
    }
  }

  absl::Status Start(const Layout& layout);
  absl::StatusOr<Snapshot> Backup(const Selection& from, Stream after,
                                  const std::vector<std::string>& groups);
  absl::StatusOr<Progress> Reload(std::span<const Entry> batch, Stream after);
  // Queues the jobs `step` layers at a time.
  absl::StatusOr<Progress> Queue(Jobs jobs, int step, Stream own, Stream after) const;
  // Entries may share a page, but not a slot.
  absl::Status CheckApart(std::span<const Entry> batch) const;
  void ForgetFinishedReloads();

  const PoolBody& device;
  std::optional<Pool> host;
  std::vector<std::string> all_groups;
  std::shared_ptr<engine::HostRoom> room;
  // Each is in order, so pages that are freed in mid-backup can go to the next one.
  transport::CudaStream backups;
  transport::CudaStream reloads;
  std::unique_ptr<engine::Relay> relay;
  std::mutex mutex;
  std::deque<Reading> readings;
};

absl::Status Mirror::Impl::Start(const Layout& layout) {
  std::optional<transport::GpuScope> scope;
  if (device.gpu) {
    scope.emplace(device.gpu);
    KVHAUL_RETURN_IF_ERROR(engine::Runner::LoadKernels());
    KVHAUL_ASSIGN_OR_RETURN(backups, transport::NewStream());
    KVHAUL_ASSIGN_OR_RETURN(reloads, transport::NewStream());
    KVHAUL_ASSIGN_OR_RETURN(relay, engine::Relay::Create(*device.gpu));
  }
  KVHAUL_ASSIGN_OR_RETURN(host, PoolBody::NewPool(engine::PoolMemory::Allocate(
                                    layout, device.gpu ? Memory::kPinned : Memory::kHost)));
  const PoolBody& body = PoolBody::Of(*host);
  if (body.overlaid) return engine::Invalid("each group of a mirror needs buffers of its own");
  for (const Group& group : layout.groups) all_groups.push_back(group.name);
  KVHAUL_RETURN_IF_ERROR(body.routes.Between(device, body, all_groups).status());
  KVHAUL_RETURN_IF_ERROR(device.routes.Between(body, device, all_groups).status());
  room = std::make_shared<engine::HostRoom>(body.layout);
  return absl::OkStatus();
}

absl::StatusOr<Progress> Mirror::Impl::Queue(Jobs jobs, int step, Stream own, Stream after) const {
  const auto progress = std::make_shared<Progress::Impl>(device.layout->layers, device.gpu);
  const engine::Runner runner(device.gpu, {.stream = own});
  KVHAUL_RETURN_IF_ERROR(runner.Check(jobs.list));
  if (!device.gpu) {
    KVHAUL_RETURN_IF_ERROR(runner.Run(jobs.list));
    return Progress(progress);
  }
  KVHAUL_RETURN_IF_ERROR(engine::Within(transport::CheckNotCapturing(after), "`after`"));
  KVHAUL_ASSIGN_OR_RETURN(const transport::CudaEvent ready, transport::RecordEvent(after));
  KVHAUL_RETURN_IF_ERROR(transport::AwaitEvent(ready, own));
  const std::vector<engine::Relay::Load> loads = engine::Relay::Pick(jobs.list);
  absl::Status status = loads.empty() ? absl::OkStatus() : relay->Follow(own);
  for (int layer = 0; layer < progress->layers && status.ok(); layer += step) {
    const engine::Range layers = {layer, layer + step};
    status = runner.Run(jobs.InLayers(layers));
    if (status.ok()) status = relay->Run(loads, layers, own);
    if (status.ok()) status = progress->Mark(layer, own);
  }
  if (status.ok()) return Progress(progress);
  cudaStreamSynchronize(own);  // After an error, the caller may reuse the slots at once.
  return status;
}

absl::StatusOr<Snapshot> Mirror::Impl::Backup(const Selection& from, Stream after,
                                              const std::vector<std::string>& groups) {
  const std::scoped_lock lock(mutex);
  ForgetFinishedReloads();
  KVHAUL_ASSIGN_OR_RETURN(auto pages, room->Reserve(from.tokens, from.prefix, groups));
  KVHAUL_ASSIGN_OR_RETURN(Jobs jobs, JobsFor(device, from, PoolBody::Of(*host), *pages, groups));
  KVHAUL_ASSIGN_OR_RETURN(Progress backup,
                          Queue(std::move(jobs), device.layout->layers, backups.get(), after));
  return Snapshot(
      std::make_shared<Snapshot::Impl>(room, std::move(pages), groups, std::move(backup)));
}

absl::StatusOr<Progress> Mirror::Impl::Reload(std::span<const Entry> batch, Stream after) {
  const std::scoped_lock lock(mutex);
  ForgetFinishedReloads();
  Jobs all;
  std::vector<Snapshot> snapshots;
  for (const auto& [snapshot, to] : batch) {
    const Snapshot::Impl& kept = *snapshot.impl_;
    if (kept.room != room) return engine::Invalid("the snapshot belongs to another mirror");
    KVHAUL_ASSIGN_OR_RETURN(const Jobs jobs,
                            JobsFor(PoolBody::Of(*host), *kept.pages, device, to, kept.groups));
    all.list.insert(all.list.end(), jobs.list.begin(), jobs.list.end());
    all.tables.insert(all.tables.end(), jobs.tables.begin(), jobs.tables.end());
    KVHAUL_RETURN_IF_ERROR(kept.backup.impl_->Hold(device.layout->layers, reloads.get()));
    snapshots.push_back(snapshot);
  }
  if (batch.size() > 1) KVHAUL_RETURN_IF_ERROR(CheckApart(batch));
  const int step = LayersInStep(all, device.layout->layers);
  KVHAUL_ASSIGN_OR_RETURN(Progress reload, Queue(std::move(all), step, reloads.get(), after));
  readings.push_back({reload, std::move(snapshots)});
  return reload;
}

absl::Status Mirror::Impl::CheckApart(std::span<const Entry> batch) const {
  const std::vector<Group>& groups = device.layout->groups;
  std::vector<std::vector<int32_t>> slots(groups.size());
  for (const auto& [snapshot, to] : batch) {
    KVHAUL_ASSIGN_OR_RETURN(
        const engine::Placement placement,
        engine::Place(*device.layout, to, engine::Role::kSource, snapshot.impl_->groups));
    for (size_t i = 0; i < groups.size(); ++i)
      AppendSlots(groups[i], placement, placement.tables[i], slots[i]);
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (const auto repeat = engine::FindRepeat(slots[i], groups[i].pages * groups[i].page_size)) {
      return engine::Invalid("group ", engine::Quoted(groups[i].name), ": slot ", *repeat,
                             " is in two entries of the batch");
    }
  }
  return absl::OkStatus();
}

void Mirror::Impl::ForgetFinishedReloads() {
  while (!readings.empty() && readings.front().reload.Poll()) readings.pop_front();
}

Snapshot::Snapshot(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
const Selection& Snapshot::selection() const { return *impl_->pages; }
const Progress& Snapshot::backup() const { return impl_->backup; }

Result<Mirror> Mirror::Create(const Pool& device, const Layout& layout) {
  auto impl = std::make_unique<Impl>(PoolBody::Of(device));
  KVHAUL_RETURN_IF_ERROR(ToPublic(impl->Start(layout)));
  return Mirror(std::move(impl));
}

Mirror::Mirror(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Mirror::Mirror(Mirror&&) noexcept = default;
Mirror& Mirror::operator=(Mirror&&) noexcept = default;
Mirror::~Mirror() = default;

Result<Snapshot> Mirror::Backup(const Selection& from, Stream after,
                                const std::vector<std::string>& groups) {
  return ToPublic(impl_->Backup(from, after, groups.empty() ? impl_->all_groups : groups));
}

Result<Progress> Mirror::Reload(std::span<const Entry> batch, Stream after) {
  return ToPublic(impl_->Reload(batch, after));
}

const Pool& Mirror::host() const { return *impl_->host; }

int64_t Mirror::available(std::string_view group) const {
  const std::scoped_lock lock(impl_->mutex);
  impl_->ForgetFinishedReloads();
  return impl_->room->available(group);
}

}  // namespace kvhaul
