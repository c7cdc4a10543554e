#include "transport/ucx/context.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "transport/memory/cuda.h"
#include "transport/ucx/devices.h"

namespace kvhaul::transport {
namespace {

using Settings = std::map<std::string, std::string>;

Settings CommonSettings() {
  return {
      // With a put, a sender that thaws could write into a slot long after we closed its endpoint.
      {"RNDV_SCHEME", "get_zcopy"},
      // Otherwise UCX tries out a GPU allocation, and freeing that waits for every stream.
      {"RNDV_FRAG_MEM_TYPES", "host"},
      // Keeps endpoints off the queue that a worker's peers all share: see shortcut.h.
      {"MM_ERROR_HANDLING", "n"},
      // For TCP and rdmacm alike. UCX would refuse the latter's own name where it is not loaded.
      {"CM_REUSEADDR", "y"},
      {"TCP_CONN_NB", "y"},
      {"TCP_TX_SEG_SIZE", "1M"},
      {"TCP_RX_SEG_SIZE", "1M"},
      // Every buffer is registered once, by us. A cache would keep a freed pool's keys alive.
      {"RCACHE_ENABLE", "n"},
  };
}

// A message that fits an element is sent within the call.
Settings ShortcutSettings() {
  return {{"TLS", "sysv"},         {"MM_FIFO_ELEM_SIZE", "4096"}, {"MM_FIFO_SIZE", "64"},
          {"MM_SEG_SIZE", "4096"}, {"MM_RX_BUFS_GROW", "128"},    {"RCACHE_ENABLE", "n"}};
}

// Trying again will not help.
absl::Status SetupStatus(ucs_status_t status, std::string_view doing) {
  const absl::Status failure = UcxStatus(status, doing);
  return absl::IsUnavailable(failure) ? absl::FailedPreconditionError(failure.message()) : failure;
}

// The environment overrides `defaults`, but not `fixed`.
absl::StatusOr<ucp_context_h> Start(const Settings& defaults, Settings fixed, uint64_t features) {
  ucp_config_t* config = nullptr;
  KVHAUL_RETURN_IF_ERROR(
      SetupStatus(ucp_config_read(nullptr, nullptr, &config), "bad UCX_* variables"));
  const absl::Cleanup release = [&] { ucp_config_release(config); };
  for (const auto& [name, value] : defaults) {
    if (std::getenv(("UCX_" + name).c_str()) == nullptr) fixed.emplace(name, value);
  }
  for (const auto& [name, value] : fixed) {
    KVHAUL_RETURN_IF_ERROR(
        SetupStatus(ucp_config_modify(config, name.c_str(), value.c_str()), name));
  }
  const ucp_params_t params = {
      .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
      .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP | features,
      .mt_workers_shared = 1};
  ucp_context_h context = nullptr;
  KVHAUL_RETURN_IF_ERROR(SetupStatus(ucp_init(&params, config, &context), "cannot start UCX"));
  return context;
}

// The device of the interface that we listen on stays, since connections may arrive through it.
std::vector<RdmaDevice> Choose(std::vector<RdmaDevice> devices, const std::string& interface,
                               std::optional<int> gpu) {
  if (!gpu || interface.empty()) return devices;
  const std::vector<RdmaDevice> nearest = Nearest(devices, PlaceOfGpu(*gpu));
  std::erase_if(devices, [&](const RdmaDevice& device) {
    return device.interface != interface &&
           std::ranges::count(nearest, device.name, &RdmaDevice::name) == 0;
  });
  return devices;
}

absl::StatusOr<std::string> InterfaceTowards(const Address& peer) {
  KVHAUL_ASSIGN_OR_RETURN(const Address local, peer.LocalEnd());
  return local.Interface();
}

}  // namespace

absl::Status UcxStatus(ucs_status_t status, std::string_view doing) {
  if (status == UCS_OK) return absl::OkStatus();
  const std::string message = absl::StrCat(doing, ": ", ucs_status_string(status));
  if (status == UCS_ERR_NO_MEMORY) return absl::ResourceExhaustedError(message);
  return absl::UnavailableError(message);
}

absl::StatusOr<std::shared_ptr<UcxContext>> UcxContext::Create(const Site& site) {
  const Address& listen = site.listen;
  std::string interface;
  if (!listen.is_wildcard()) {
    KVHAUL_ASSIGN_OR_RETURN(interface, listen.Interface());
  }
  const Devices found = Devices::Survey();
  const std::vector<RdmaDevice> rdma = Choose(found.rdma, interface, site.gpu);
  auto context = std::make_shared<UcxContext>();
  context->has_rdma_ = !rdma.empty();
  context->has_gpudirect_ = !rdma.empty() && std::ranges::all_of(rdma, &RdmaDevice::gpudirect);

  Settings settings = CommonSettings();
  // Otherwise endpoints do not copy from another process, since such a read cannot be revoked. One
  // from a slot that was reused meanwhile does no harm: its link is down, and brings no commit.
  if (std::ranges::count(found.transports, "cma") != 0) settings["CMA_MEMORY_INVALIDATE"] = "y";
  if (listen.is_ipv6()) settings["TCP_AF_PRIO"] = "inet6,inet";
  if (!interface.empty()) {
    std::set<std::string> interfaces = {interface};
    if (site.must_reach) interfaces.insert(InterfaceTowards(*site.must_reach).value_or(interface));
    std::string& devices = settings["NET_DEVICES"] = absl::StrJoin(interfaces, ",");
    if (std::getenv("UCX_NET_DEVICES") == nullptr) context->interfaces_ = std::move(interfaces);
    for (const RdmaDevice& device : rdma) absl::StrAppend(&devices, ",", device.name);
  }
  if (!rdma.empty()) {
    settings["MAX_RMA_RAILS"] = settings["MAX_RNDV_RAILS"] =
        absl::StrCat(std::min<size_t>(rdma.size(), 4));
  }

  KVHAUL_ASSIGN_OR_RETURN(context->context_,
                          Start(settings, {}, rdma.empty() ? 0 : uint64_t{UCP_FEATURE_RMA}));
  context->for_shortcuts_ = Start({}, ShortcutSettings(), 0).value_or(nullptr);
  return context;
}

absl::Status UcxContext::CheckRouteTo(const Address& peer) const {
  if (interfaces_.empty() || has_rdma_) return absl::OkStatus();
  const absl::StatusOr<std::string> needed = InterfaceTowards(peer);
  if (!needed.ok() || interfaces_.contains(*needed)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this agent uses ", absl::StrJoin(interfaces_, " and "), ", but ", peer.name().host,
      " is reached through ", *needed, "; give it an address there, or 0.0.0.0:0, to listen on"));
}

UcxContext::~UcxContext() {
  for (ucp_context_h context : {for_shortcuts_, context_}) {
    if (context != nullptr) ucp_cleanup(context);
  }
}

absl::StatusOr<std::unique_ptr<Registration>> Registration::Create(
    std::shared_ptr<UcxContext> context, Region region) {
  const std::optional<int> gpu = Locate(region.address).gpu;
  const bool on_gpu = gpu.has_value();
  // With a context current, UCX would also pin host memory for CUDA, behind its owner's back.
  const GpuScope scope(gpu);
  const ucp_mem_map_params_t params = {
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
      .address = region.data(),
      .length = region.length,
      .memory_type = on_gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST};
  ucp_mem_h handle = nullptr;
  if (const ucs_status_t status = ucp_mem_map(context->get(), &params, &handle); status != UCS_OK) {
    return absl::FailedPreconditionError(
        absl::StrCat("UCX cannot register ", region.length,
                     " bytes (see `ulimit -l`): ", ucs_status_string(status)));
  }
  return std::make_unique<Registration>(std::move(context), Buffer{region, handle, on_gpu});
}

Registration::~Registration() { ucp_mem_unmap(context_->get(), whole_.registration); }

absl::StatusOr<std::string> Registration::PackKey() const {
  // Its successor, ucp_memh_pack, cannot yet pack a remote key.
  void* packed = nullptr;
  size_t size = 0;
  KVHAUL_RETURN_IF_ERROR(
      UcxStatus(ucp_rkey_pack(context_->get(), whole_.registration, &packed, &size),
                "cannot pack a memory key"));
  std::string key(static_cast<const char*>(packed), size);
  ucp_rkey_buffer_release(packed);
  return key;
}

}  // namespace kvhaul::transport
