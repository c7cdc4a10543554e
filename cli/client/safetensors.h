// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.

#ifndef KVHAUL_CLI_CLIENT_SAFETENSORS_H_
#define KVHAUL_CLI_CLIENT_SAFETENSORS_H_

#include <cstdint>
#include <fstream>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "kvhaul/status.h"

namespace kvhaul::cli {

struct Tensor {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  std::span<char> bytes;
};

using Metadata = std::map<std::string, std::string>;

class SafetensorsReader {
 public:
  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    int64_t begin = 0;  // In the file.
    int64_t bytes = 0;
  };

  // Checks that the file has all the bytes that its header names.
  static Result<SafetensorsReader> Open(const std::string& path);

  const Metadata& metadata() const { return metadata_; }
  const std::map<std::string, Entry>& tensors() const { return tensors_; }
  // Reads the last bytes of a tensor.
  Status ReadTail(const std::string& name, std::span<char> bytes);

 private:
  std::ifstream file_;
  Metadata metadata_;
  std::map<std::string, Entry> tensors_;
};

// A file that is there already is replaced only once the new one is whole.
Status WriteSafetensors(const std::string& path, const Metadata& metadata,
                        std::vector<Tensor> tensors);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_CLIENT_SAFETENSORS_H_
