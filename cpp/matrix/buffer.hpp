// Aligned memory that the core owns: flat buffers, and matrices whose rows are padded to a multiple of the
// vector width.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "simd/vector.hpp"

namespace eigenmeans {

// Nominal costs of loops over the elements of a matrix in cache. They are fixed, because they also enter the
// work estimates of choose_partition_count().
constexpr double kCopyCyclesPerElement = 0.25;   // a contiguous copy or conversion
constexpr double kUpdateCyclesPerElement = 0.5;  // a read-modify-write, or a transposing copy

struct Allocation {
  std::unique_ptr<void, void (*)(void*)> owner{nullptr, std::free};
  void* aligned = nullptr;
};

// Allocates `count` items, followed by one readable vector of padding. Throws std::bad_alloc.
Allocation allocate(Index count, Index item_bytes);

// An array that is uninitialized by default, so that the threads that fill it also take its page faults.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) : memory_(allocate(size, sizeof(T))), size_(size) {}
  Buffer(Index size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

  Index size() const { return size_; }
  T* data() { return static_cast<T*>(memory_.aligned); }
  const T* data() const { return static_cast<const T*>(memory_.aligned); }
  // i = size() is allowed, for the address of the end.
  T& operator[](Index i) {
    EIGENMEANS_ASSERT(0 <= i && i <= size_);
    return data()[i];
  }
  const T& operator[](Index i) const {
    EIGENMEANS_ASSERT(0 <= i && i <= size_);
    return data()[i];
  }

  // Grows the buffer to at least `size` items. Growing discards the contents.
  T* ensure_capacity(Index size) {
    if (size > size_) *this = Buffer(size);
    return data();
  }

 private:
  Allocation memory_;
  Index size_ = 0;
};

// A zero-initialized row-major matrix. Rows are padded with zeros to a multiple of the vector width, so
// kernels need no remainder loop.
template <class T>
class Matrix {
 public:
  Matrix() = default;
  Matrix(Index row_count, Index column_count)
      : row_count_(row_count),
        column_count_(column_count),
        stride_(round_up(column_count, kLanes<T>)),
        values_(row_count * stride_, T{}) {}

  Index row_count() const { return row_count_; }
  Index column_count() const { return column_count_; }
  Index stride() const { return stride_; }
  // row = row_count() is allowed, for the address of the end.
  T* operator[](Index row) {
    EIGENMEANS_ASSERT(0 <= row && row <= row_count_);
    return values_.data() + row * stride_;
  }
  const T* operator[](Index row) const {
    EIGENMEANS_ASSERT(0 <= row && row <= row_count_);
    return values_.data() + row * stride_;
  }

  void set_row(Index row, const T* values) { std::copy_n(values, column_count_, (*this)[row]); }

  // Reduces the shape in place. The removed columns become padding, which is then no longer zero.
  void crop(Index row_count, Index column_count) {
    EIGENMEANS_ASSERT(row_count <= row_count_ && column_count <= column_count_);
    row_count_ = row_count;
    column_count_ = column_count;
  }

  Matrix copy() const {
    Matrix result(row_count_, column_count_);
    for (Index row = 0; row < row_count_; ++row) result.set_row(row, (*this)[row]);
    return result;
  }

 private:
  Index row_count_ = 0;
  Index column_count_ = 0;
  Index stride_ = 0;
  Buffer<T> values_;
};

}  // namespace eigenmeans
