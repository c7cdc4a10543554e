#ifndef KVHAUL_PYTHON_NATIVE_PUBLISHER_H_
#define KVHAUL_PYTHON_NATIVE_PUBLISHER_H_

#include "kvhaul/publisher.h"
#include "python/native/tensors.h"

namespace kvhaul::python {

struct PoolsPublisher {
  // PyTorch's current stream has no bearing on plain host memory.
  Stream StreamFor(nb::handle stream) const {
    return plain && stream.is_none() ? nullptr : StreamOf(stream);
  }

  Publisher publisher;
  bool plain;
};

}  // namespace kvhaul::python

#endif  // KVHAUL_PYTHON_NATIVE_PUBLISHER_H_
