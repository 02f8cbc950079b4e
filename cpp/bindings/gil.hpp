// Scoped release and acquisition of the GIL.
//
// Python terminates a daemon thread that requests the GIL during shutdown by unwinding its stack, which
// aborts the process at the first destructor. These guards block such a thread forever instead.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace eigenmeans::bindings {

inline void acquire_gil(PyThreadState* state) noexcept {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) pause();
  }
}

class ScopedGilRelease {
 public:
  ScopedGilRelease() = default;
  ScopedGilRelease(const ScopedGilRelease&) = delete;
  ScopedGilRelease& operator=(const ScopedGilRelease&) = delete;
  ~ScopedGilRelease() { acquire_gil(state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// The calling thread must be inside a ScopedGilRelease.
class ScopedGilAcquire {
 public:
  ScopedGilAcquire() { acquire_gil(PyGILState_GetThisThreadState()); }
  ScopedGilAcquire(const ScopedGilAcquire&) = delete;
  ScopedGilAcquire& operator=(const ScopedGilAcquire&) = delete;
  ~ScopedGilAcquire() {
    // If shutdown terminated the Python code that ran in this scope, this thread does not hold the GIL.
    while (was_running_ && Py_IsInitialized() == 0) pause();
    PyEval_SaveThread();
  }

 private:
  bool was_running_ = Py_IsInitialized() != 0;
};

}  // namespace eigenmeans::bindings
