#include "transport/ucx/devices.h"

#include <uct/api/uct.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <span>

#include "absl/cleanup/cleanup.h"

namespace kvhaul::transport {
namespace {

namespace fs = std::filesystem;

RdmaDevice Describe(const std::string& name, bool gpudirect) {
  const size_t colon = name.find(':');
  const fs::path folder = "/sys/class/infiniband/" + name.substr(0, colon);
  RdmaDevice device{.name = name, .gpudirect = gpudirect, .place = PlaceOf(folder / "device")};
  // RoCE names its interface among the port's addresses, and InfiniBand on the PCI device.
  std::ifstream(folder / "ports" / name.substr(colon + 1) / "gid_attrs/ndevs/0") >>
      device.interface;
  std::error_code absent;
  const fs::directory_iterator first(folder / "device/net", absent);
  if (device.interface.empty() && first != fs::directory_iterator())
    device.interface = first->path().filename();
  return device;
}

void SurveyDomain(uct_component_h component, const char* name, bool is_rdma, Devices& devices) {
  uct_md_config_t* config = nullptr;
  if (uct_md_config_read(component, nullptr, nullptr, &config) != UCS_OK) return;
  uct_md_h domain = nullptr;
  const ucs_status_t opened = uct_md_open(component, name, config, &domain);
  uct_config_release(config);
  if (opened != UCS_OK) return;
  const absl::Cleanup close = [&] { uct_md_close(domain); };
  uct_md_attr_t attributes;
  uct_tl_resource_desc_t* resources = nullptr;
  unsigned count = 0;
  if (uct_md_query(domain, &attributes) != UCS_OK ||
      uct_md_query_tl_resources(domain, &resources, &count) != UCS_OK) {
    return;
  }
  const bool gpudirect = (attributes.cap.reg_mem_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
  for (const uct_tl_resource_desc_t& resource : std::span(resources, count)) {
    if (std::ranges::count(devices.transports, resource.tl_name) == 0) {
      devices.transports.emplace_back(resource.tl_name);
    }
    if (is_rdma && resource.dev_type == UCT_DEVICE_TYPE_NET &&
        std::ranges::count(devices.rdma, resource.dev_name, &RdmaDevice::name) == 0) {
      devices.rdma.push_back(Describe(resource.dev_name, gpudirect));
    }
  }
  uct_release_tl_resource_list(resources);
}

// Higher is nearer.
std::pair<int, bool> Nearness(const BusPlace& a, const BusPlace& b) {
  constexpr int kAboveAllBuses = 3;  // "/", "sys" and "devices".
  const auto shared = std::distance(a.sysfs.begin(), std::ranges::mismatch(a.sysfs, b.sysfs).in1);
  return {std::max<int>(shared, kAboveAllBuses), a.numa_node == b.numa_node};
}

}  // namespace

Devices Devices::Survey() {
  Devices devices;
  uct_component_h* components = nullptr;
  unsigned count = 0;
  if (uct_query_components(&components, &count) != UCS_OK) return devices;
  for (uct_component_h component : std::span(components, count)) {
    uct_component_attr_t about = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                                                UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    if (uct_component_query(component, &about) != UCS_OK) continue;
    std::vector<uct_md_resource_desc_t> domains(about.md_resource_count);
    about.field_mask |= UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    about.md_resources = domains.data();
    if (uct_component_query(component, &about) != UCS_OK) continue;
    for (const uct_md_resource_desc_t& domain : domains) {
      SurveyDomain(component, domain.md_name, std::string_view(about.name) == "ib", devices);
    }
  }
  uct_release_component_list(components);
  return devices;
}

std::vector<RdmaDevice> Nearest(const std::vector<RdmaDevice>& devices, const BusPlace& gpu) {
  std::pair<int, bool> best;
  for (const RdmaDevice& device : devices) best = std::max(best, Nearness(device.place, gpu));
  std::vector<RdmaDevice> nearest = devices;
  std::erase_if(nearest,
                [&](const RdmaDevice& device) { return Nearness(device.place, gpu) != best; });
  return nearest;
}

}  // namespace kvhaul::transport
