// A pool in host or GPU memory, beside a copy of what it should hold.

#ifndef KVHAUL_TESTS_ENGINE_ROWS_RIG_H_
#define KVHAUL_TESTS_ENGINE_ROWS_RIG_H_

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "kvhaul/pool.h"
#include "tests/engine/rows/reference.h"
#include "tests/support/dice.h"

namespace kvhaul::test {

inline void MustWork(cudaError_t error) {
  if (error != cudaSuccess) Die({Code::kInternal, cudaGetErrorString(error)});
}

inline Bytes Noise(size_t size, Dice& dice) {
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = dice.Below(256);
  return bytes;
}

inline testing::AssertionResult SameBytes(const Bytes& got, const Bytes& wanted) {
  if (got == wanted) return testing::AssertionSuccess();
  if (got.size() != wanted.size()) return testing::AssertionFailure() << "the sizes differ";
  const auto [left, right] = std::ranges::mismatch(got, wanted);
  return testing::AssertionFailure()
         << "byte " << left - got.begin() << " is " << int{*left} << ", not " << int{*right};
}

// A copy of some values, in host or GPU memory.
template <typename T>
class Array {
 public:
  Array(const std::vector<T>& values, bool on_gpu) : host_(values) {
    if (!on_gpu) return;
    void* data = nullptr;
    MustWork(cudaMalloc(&data, values.size() * sizeof(T)));
    device_.reset(static_cast<T*>(data), cudaFree);
    Set(values);
  }

  T* data() { return device_ ? device_.get() : host_.data(); }
  std::span<const T> span() { return {data(), host_.size()}; }

  void Set(const std::vector<T>& values) {
    std::ranges::copy(values, host_.begin());
    if (device_) CopyAlone(device_.get(), host_.data());
  }
  const std::vector<T>& Get() {
    if (device_) CopyAlone(host_.data(), device_.get());
    return host_;
  }

 private:
  void CopyAlone(T* to, const T* from) const {
    MustWork(cudaDeviceSynchronize());
    MustWork(cudaMemcpy(to, from, host_.size() * sizeof(T), cudaMemcpyDefault));
    MustWork(cudaDeviceSynchronize());
  }

  std::vector<T> host_;
  std::shared_ptr<T> device_;
};

// The buffers lie in one arena of noise, with gaps, and are aligned to no more than they need be.
class Rig {
 public:
  Rig(const Layout& layout, bool on_gpu, size_t shift = 4)
      : shapes_(*Pool::Allocate(layout, Memory::kHost)),
        wanted_(NoiseFor(shapes_)),
        arena_(wanted_, on_gpu),
        pool_(Wrap(shift)) {}

  const Pool& pool() const { return pool_; }

  // One slot of a field of the first group, in the copy.
  Bytes Wanted(const std::string& field, int layer, int64_t slot) {
    Bytes row;
    for (const size_t place : Places(field, layer, slot)) row.push_back(wanted_[place]);
    return row;
  }
  void Want(const std::string& field, int layer, int64_t slot, const Bytes& row) {
    const std::vector<size_t> places = Places(field, layer, slot);
    ASSERT_EQ(places.size(), row.size());
    for (size_t i = 0; i < row.size(); ++i) wanted_[places[i]] = row[i];
  }

  // Compares every byte of the arena.
  testing::AssertionResult IsAsWanted() { return SameBytes(arena_.Get(), wanted_); }

 private:
  static size_t RoomFor(size_t length) { return length / 4 * 4 + 32; }

  static Bytes NoiseFor(const Pool& shapes) {
    size_t size = 16;
    for (const Buffers* buffers : {&shapes.kv_buffers(), &shapes.state_buffers()}) {
      for (const size_t length : buffers->lengths) size += RoomFor(length);
    }
    Dice dice(size);
    return Noise(size, dice);
  }

  Pool Wrap(size_t shift) {
    Buffers kv = shapes_.kv_buffers();
    Buffers state = shapes_.state_buffers();
    for (Buffers* buffers : {&kv, &state}) {
      for (size_t i = 0; i < buffers->lengths.size(); ++i) {
        buffers->data_ptrs[i] = arena_.data() + shift;
        shift += RoomFor(buffers->lengths[i]);
      }
    }
    return *Pool::Wrap(shapes_.layout(), kv, state);
  }

  // Where each byte of a row lies in the arena.
  std::vector<size_t> Places(const std::string& name, int layer, int64_t slot) {
    const Group& group = pool_.layout().groups.front();
    const Field& field = *std::ranges::find(group.fields, name, &Field::name);
    const Plane& plane = *std::ranges::find(field.planes, layer, &Plane::layer);
    const Buffers& buffers = group.state ? pool_.state_buffers() : pool_.kv_buffers();
    const int64_t buffer = static_cast<uint8_t*>(buffers.data_ptrs[plane.buffer]) - arena_.data();
    std::vector<size_t> places(1, buffer + plane.offset +
                                      slot / group.page_size * field.page_stride +
                                      slot % group.page_size * field.slot_stride);
    std::vector<Axis> axes = field.axes;
    axes.push_back({.size = SizeOf(field.dtype), .stride = 1});
    for (const Axis& axis : axes) {
      std::vector<size_t> finer;
      for (const size_t place : places) {
        for (int64_t i = 0; i < axis.size; ++i) finer.push_back(place + i * axis.stride);
      }
      places = std::move(finer);
    }
    return places;
  }

  Pool shapes_;
  Bytes wanted_;
  Array<uint8_t> arena_;
  Pool pool_;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_ENGINE_ROWS_RIG_H_
