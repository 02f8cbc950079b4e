#include "matrix/buffer.hpp"

#include <sys/mman.h>

#include <new>

namespace eigenmeans {

Allocation allocate(Index count, Index item_bytes) {
  constexpr Index kAlignment = 64;
  constexpr Index kHugePageBytes = Index{2} << 20;
  Index bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, item_bytes, &bytes)) throw std::bad_alloc();
  const bool use_huge_pages = bytes >= kHugePageBytes;
  const std::size_t alignment = use_huge_pages ? kHugePageBytes : kAlignment;
  std::size_t allocated_bytes = bytes + alignment + kAlignment;

  Allocation memory;
  memory.owner.reset(std::malloc(allocated_bytes));
  if (!memory.owner) throw std::bad_alloc();
  memory.aligned = memory.owner.get();
  std::align(alignment, bytes, memory.aligned, allocated_bytes);
#if defined(MADV_HUGEPAGE)
  // The page faults of 4 KiB pages cost more than a pass over the data.
  if (use_huge_pages) madvise(memory.aligned, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace eigenmeans
