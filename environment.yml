# Everything the build needs. ./bazelw installs it into .tools/build.
# What the packages carry is also named in NOTICE and tools/package/pack.sh.
channels: [conda-forge, nodefaults]
dependencies:
  - bazel 7.7.1.*  # Bazel 9 has no WORKSPACE. It fixes the Abseil and protobuf versions.
  - gxx_impl_linux-64 12.*  # GCC 12 and glibc 2.28 keep the binaries loadable on Ubuntu 22.04.
  - sysroot_linux-64 2.28.*
  - cuda-version 13.0.*
  - cuda-nvcc-impl 13.0.*
  - cuda-cudart-dev 13.0.*
  - cuda-nvtx-dev 13.0.*
  - nccl 2.29.*
  - ucx 1.22.*
  - libabseil 20260107.*
  - libprotobuf 6.33.*
  - libprotobuf-static 6.33.*  # libkvhaul.so hides a copy of its own.
  - nlohmann_json 3.12.*
  - openssl 3.*
  - cli11 2.*
  - prometheus-cpp 1.3.*
  - cpp-httplib 0.43.*
  - gtest 1.17.*  # The one that the static protobuf allows.
  - nanobind 2.12.*
  - patchelf
  - python 3.12.*  # With safetensors, it checks the files of `kvhaul put` and `get`.
  - safetensors 0.8.*
