// The packed product of a large dense matrix, which is transformed as it is read, with a small one.
#pragma once

#include "matrix/operand.hpp"
#include "parallel/executor.hpp"

namespace eigenmeans {

// out = a b + bias, row-major without padding. `bias` is one row, or null. Throws NonFiniteError unless the
// result is finite.
template <class T>
void gemm(const Operand<T>& a, const Operand<T>& b, const double* bias, T* out, const Executor& executor);

}  // namespace eigenmeans
