#ifndef KVHAUL_PYTHON_NATIVE_PUBLISHER_H_
#define KVHAUL_PYTHON_NATIVE_PUBLISHER_H_

#include "kvhaul/publisher.h"
#include "python/native/tensors.h"

namespace kvhaul::python {

struct PoolsPublisher {
  Stream StreamFor(nb::handle stream) const {
    return StreamToFollow(plain, stream).value_or(nullptr);
  }

  Publisher publisher;
  bool plain;
};

}  // namespace kvhaul::python

#endif  // KVHAUL_PYTHON_NATIVE_PUBLISHER_H_
