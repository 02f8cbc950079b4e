#include "matrix/dense_view.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace eigenmeans {
namespace {

struct Float16 {
  std::uint16_t bits;

  // The conversion uses no subnormal float32, because the processor may be set to treat those as zero.
  operator float() const {  // NOLINT(google-explicit-constructor)
    const std::uint32_t magnitude = (bits & 0x7FFFU) << 13U;
    const auto subnormal = bit_cast<std::uint32_t>(static_cast<float>(bits & 0x3FF) * 0x1p-24F);
    // Returns all ones if `magnitude` < `limit`. A comparison would become a branch, which is not vectorized.
    const auto mask_below = [&](std::uint32_t limit) { return 0U - ((magnitude - limit) >> 31U); };
    const std::uint32_t is_subnormal = mask_below(0x00800000U);
    const std::uint32_t finite = (subnormal & is_subnormal) | ((magnitude + (112U << 23U)) & ~is_subnormal);
    const std::uint32_t special = 0x7F800000U & ~mask_below(0x0F800000U);
    return bit_cast<float>(finite | special | (bits & 0x8000U) << 16U);
  }
};

// Every nonzero byte is true. Boolean images often store 255.
struct Bool {
  std::uint8_t byte;

  operator float() const { return byte != 0 ? 1 : 0; }  // NOLINT(google-explicit-constructor)
};

template <class F>
void visit_typed(const DenseView& view, F body) {
  switch (view.element_type) {
    case ElementType::kFloat32:
      return body(static_cast<const float*>(view.data));
    case ElementType::kFloat16:
      return body(static_cast<const Float16*>(view.data));
    case ElementType::kBool:
      return body(static_cast<const Bool*>(view.data));
    case ElementType::kInt8:
      return body(static_cast<const std::int8_t*>(view.data));
    case ElementType::kUint8:
      return body(static_cast<const std::uint8_t*>(view.data));
    case ElementType::kInt16:
      return body(static_cast<const std::int16_t*>(view.data));
    case ElementType::kUint16:
      return body(static_cast<const std::uint16_t*>(view.data));
    case ElementType::kFloat64:
      return body(static_cast<const double*>(view.data));
    case ElementType::kInt32:
      return body(static_cast<const std::int32_t*>(view.data));
    case ElementType::kInt64:
      return body(static_cast<const std::int64_t*>(view.data));
  }
}

template <class From, class T>
void convert_values(const From* __restrict source, Index step, Index count, T* __restrict out) {
  for (Index j = 0; j < count && step == 1; ++j) out[j] = static_cast<T>(source[j]);
  for (Index j = 0; j < count && step != 1; ++j) out[j] = static_cast<T>(source[j * step]);
}

// Converts the rows row_at(0), ..., row_at(count - 1), reading the source in its storage order.
template <class T, class RowAt>
void convert_rows(const DenseView& view, RowAt row_at, Index count, Range column_range, T* out,
                  Index out_stride) {
  const Index row_stride = view.row_stride;
  const Index step = view.column_stride;
  visit_typed(view, [&](auto* data) {
    data += column_range.first * step;
    if (std::abs(step) <= std::abs(row_stride) && column_range.size() >= 8) {
      for (Index i = 0; i < count; ++i) {
        if (i + 4 < count)
          prefetch(data + row_at(i + 4) * row_stride, std::max<Index>(1, column_range.size() * step));
        convert_values(data + row_at(i) * row_stride, step, column_range.size(), out + i * out_stride);
      }
      return;
    }
    constexpr Index kRowsInCache = 32;
    for (Index first = 0; first < count; first += kRowsInCache) {
      const Index end = std::min(count, first + kRowsInCache);
      for (Index j = 0; j < column_range.size(); ++j) {
        for (Index i = first; i < end; ++i) {
          out[i * out_stride + j] = static_cast<T>(data[row_at(i) * row_stride + j * step]);
        }
      }
    }
  });
}

// convert_rows() for a view with a shift and a factor.
template <class T, class RowAt>
void convert_scaled_rows(const DenseView& view, RowAt row_at, Index count, Range column_range, T* out,
                         Index out_stride) {
  const double* __restrict shift = view.shift + column_range.first;
  const double* __restrict factor = view.factor + column_range.first;
  const Index step = view.column_stride;
  const Index length = column_range.size();
  visit_typed(view, [&](auto* data) {
    data += column_range.first * step;
    for (Index i = 0; i < count; ++i) {
      if (step == 1 && i + 4 < count) prefetch(data + row_at(i + 4) * view.row_stride, length);
      const auto* __restrict source = data + row_at(i) * view.row_stride;
      T* __restrict destination = out + i * out_stride;
      const auto convert_entry = [&](Index j, Index offset) {
        destination[j] = static_cast<T>((static_cast<double>(source[offset]) - shift[j]) * factor[j]);
      };
      for (Index j = 0; j < length && step == 1; ++j) convert_entry(j, j);
      for (Index j = 0; j < length && step != 1; ++j) convert_entry(j, j * step);
    }
  });
}

// Copies a column-major block of at least 2 x 2 to row-major `out`, by transposing the largest square tiles
// that fit. The last tile in each direction overlaps the previous one.
template <class T, Index kTileSize = kLanes<T>>
void transpose_block(const T* source, Index source_stride, Index row_count, Index column_count, T* out,
                     Index out_stride) {
  if constexpr (kTileSize > 2) {
    if (std::min(row_count, column_count) < kTileSize)
      return transpose_block<T, kTileSize / 2>(source, source_stride, row_count, column_count, out,
                                               out_stride);
  }
  // The hardware prefetcher cannot track one stream per column, so the next block is prefetched explicitly.
  const Index prefetch_distance = std::min<Index>(row_count, 1024 / sizeof(T));
  for (Index next_column = 0; next_column < column_count; next_column += kTileSize) {
    const Index j = std::min(next_column, column_count - kTileSize);
    for (Index next_row = 0; next_row < row_count; next_row += kTileSize) {
      const Index i = std::min(next_row, row_count - kTileSize);
      Vector<T, kTileSize> square[kTileSize];
      EIGENMEANS_UNROLL
      for (Index lane = 0; lane < kTileSize; ++lane) {
        const T* column = source + (j + lane) * source_stride + i;
        std::memcpy(&square[lane], column, sizeof(square[lane]));
        __builtin_prefetch(column + prefetch_distance + kTileSize - 1, 0, 2);
      }
      transpose(square);
      EIGENMEANS_UNROLL
      for (Index lane = 0; lane < kTileSize; ++lane) store(out + (i + lane) * out_stride + j, square[lane]);
    }
  }
}

}  // namespace

Index DenseView::element_bytes() const {
  Index bytes = 0;
  visit_typed(*this, [&](auto* values) { bytes = sizeof(*values); });
  return bytes;
}

template <class T>
void DenseView::read(Range row_range, Range column_range, T* out, Index out_stride) const {
  EIGENMEANS_ASSERT(0 <= row_range.first && row_range.end <= row_count);
  EIGENMEANS_ASSERT(0 <= column_range.first && column_range.end <= column_count);
  const auto row_at = [&](Index i) { return row_range.first + i; };
  if (factor != nullptr)
    return convert_scaled_rows(*this, row_at, row_range.size(), column_range, out, out_stride);
  if (column_stride == 1 && row_stride == column_range.size() && out_stride == row_stride) {
    visit_typed(*this, [&](auto* values) {
      convert_values(values + row_range.first * row_stride + column_range.first, 1,
                     row_range.size() * row_stride, out);
    });
    return;
  }
  const Index count = row_range.size();
  if (element_type == kElementTypeOf<T> && row_stride == 1 && std::min(count, column_range.size()) >= 2) {
    return transpose_block(row<T>(row_range.first) + column_range.first * column_stride, column_stride, count,
                           column_range.size(), out, out_stride);
  }
  convert_rows(*this, row_at, count, column_range, out, out_stride);
}

template <class T>
void DenseView::gather(const Index* row_indices, Index count, T* out, Index out_stride) const {
  const auto row_at = [&](Index i) { return row_indices[i]; };
  if (factor != nullptr) return convert_scaled_rows(*this, row_at, count, {0, column_count}, out, out_stride);
  Index consecutive_count = 1;
  while (consecutive_count < count && row_indices[consecutive_count] == row_indices[0] + consecutive_count)
    ++consecutive_count;
  if (consecutive_count == count)
    return read({row_indices[0], row_indices[0] + count}, {0, column_count}, out, out_stride);
  convert_rows(*this, row_at, count, {0, column_count}, out, out_stride);
}

template void DenseView::read(Range, Range, float*, Index) const;
template void DenseView::read(Range, Range, double*, Index) const;
template void DenseView::gather(const Index*, Index, float*, Index) const;
template void DenseView::gather(const Index*, Index, double*, Index) const;

}  // namespace eigenmeans
