#include <array>
#include <string_view>

#include "kvhaul/model.h"

namespace kvhaul {
namespace {

struct TypeInfo {
  std::string_view name;
  int bytes;
};

// In the order of DType.
constexpr std::array<TypeInfo, 7> kTypes = {{{"uint8", 1},
                                             {"fp4x2", 1},
                                             {"fp8_e4m3", 1},
                                             {"fp8_e5m2", 1},
                                             {"fp16", 2},
                                             {"bf16", 2},
                                             {"fp32", 4}}};

TypeInfo InfoOf(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return index < kTypes.size() ? kTypes[index] : TypeInfo{"unknown", 0};
}

}  // namespace

int SizeOf(DType dtype) { return InfoOf(dtype).bytes; }
std::string_view NameOf(DType dtype) { return InfoOf(dtype).name; }

}  // namespace kvhaul
