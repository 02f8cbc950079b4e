// Reports the SIMD levels that this processor supports. It is compiled for the baseline, so it loads on any
// processor.
#include <Python.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace {

// The best level comes first. Each needs every extension that its flags in CMakeLists.txt name.
const char* get_supported_levels() {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vnni") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx2 && avx512) return "avx512 avx2 baseline";
  return avx2 ? "avx2 baseline" : "baseline";
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "neondot neon" : "neon";
#elif defined(__aarch64__) && defined(__APPLE__)
  return "neondot neon";  // every Apple processor has the dot product
#elif defined(__aarch64__)
  return "neon";
#else
  return "baseline";
#endif
}

}  // namespace

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT: Python chooses the name
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "_cpu", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr && PyModule_AddStringConstant(module, "levels", get_supported_levels()) != 0)
    Py_CLEAR(module);
  return module;
}
