// The processor characteristics from which the core estimates CPU time and selects among equivalent paths.
//
// No result may depend on this model. Anything that fixes the order of floating-point additions (a summation
// block, the number of partial sums, a kernel that rounds differently) must be a function of the shape only.
#pragma once

#include <utility>

#include "simd/intrinsics.hpp"

namespace eigenmeans {

// The defaults describe one core of an x86-64 server. They are estimates that rank the paths, and are not
// read from the system. A wrong value costs time only.
struct MachineModel {
  // Cache capacities in bytes. L1 and L2 are those of one AMD Zen 2 or Zen 3 core, which most other server
  // cores match or exceed. The last level is shared, so its value is half of their 32 MiB.
  Index l1_cache_bytes = Index{32} << 10;
  Index l2_cache_bytes = Index{512} << 10;
  Index last_level_cache_bytes = Index{16} << 20;

  // Sequential read bandwidth of one thread in bytes per cycle, including the transposition into panels.
  // Empirical values.
  double cache_bytes_per_cycle = 20;      // the input fits in the last-level cache
  double memory_bytes_per_cycle = 9;      // the input does not fit
  double quantized_bytes_per_cycle = 15;  // the int8 or int16 copy of the rows, at any size

  // Full-width vector multiply-add instructions per cycle, in float32 or float64: a core has two FMA ports.
  double vector_multiply_adds_per_cycle = 2;

  // Throughput of the integer dot products of simd/integer_dot.hpp relative to float32. An instruction takes
  // 2 int16 or 4 int8 products per lane, which is the upper limit. The portable form is slower than float32.
#if defined(EIGENMEANS_AVX512)
  double int16_speedup = 1.9;
  double int8_speedup = 4;  // the upper limit (VNNI)
#elif defined(EIGENMEANS_AVX2)
  double int16_speedup = 1.9;
  double int8_speedup = 2.8;  // reduced by the widening of the int16 accumulators
#elif defined(EIGENMEANS_SSE2)
  double int16_speedup = 1.9;
  double int8_speedup = 0.5;
#elif defined(EIGENMEANS_NEON) && defined(__ARM_FEATURE_DOTPROD)
  double int16_speedup = 0.5;
  double int8_speedup = 4;  // the upper limit (SDOT), not measured on Arm hardware
#else
  double int16_speedup = 0.5;
  double int8_speedup = 0.5;
#endif

  // Serial cycles of a loop below which an OpenMP region costs more than it saves (20 us at 3 GHz), and
  // below which work stealing costs more than an uneven load. Empirical values.
  double min_parallel_cycles = 60'000;
  double min_work_stealing_cycles = 400'000;
};

// Replaces the model of the process until the end of the scope. For tests: no other thread may be in the
// core at construction or destruction.
class ScopedMachineModel {
 public:
  explicit ScopedMachineModel(const MachineModel& model) : previous_(std::exchange(current_model, model)) {}
  ScopedMachineModel(const ScopedMachineModel&) = delete;
  ScopedMachineModel& operator=(const ScopedMachineModel&) = delete;
  ~ScopedMachineModel() { current_model = previous_; }

  friend const MachineModel& get_machine_model();

 private:
  static inline MachineModel current_model;
  MachineModel previous_;
};

inline const MachineModel& get_machine_model() { return ScopedMachineModel::current_model; }

}  // namespace eigenmeans
