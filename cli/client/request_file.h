#ifndef KVHAUL_CLI_CLIENT_REQUEST_FILE_H_
#define KVHAUL_CLI_CLIENT_REQUEST_FILE_H_

#include <string>
#include <vector>

#include "cli/client/safetensors.h"
#include "kvhaul/agent.h"

namespace kvhaul::cli {

// One request in a pool of its own, in which each buffer is one tensor of its file.
struct RequestFile {
  // `whole` is any unsharded layout of the model.
  static Result<RequestFile> Allocate(Agent& agent, const Layout& whole, int64_t tokens,
                                      int64_t prefix);
  // A file that does not fit the model is refused, naming the tensor.
  static Result<RequestFile> Read(Agent& agent, const Layout& whole, SafetensorsReader& file);

  Status Write(const std::string& path) const;

  Pool pool;
  Selection selection;
  std::vector<Tensor> tensors;
  std::string attachment;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_CLIENT_REQUEST_FILE_H_
