// Debug assertions for the preconditions of internal functions, such as padding and over-read limits.
// They are checked only if EIGENMEANS_ASSERTIONS is defined. Invalid user input must throw instead.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace eigenmeans {

#ifdef EIGENMEANS_ASSERTIONS
constexpr bool kAssertionsEnabled = true;
#else
constexpr bool kAssertionsEnabled = false;
#endif

[[noreturn]] inline void report_assertion_failure(const char* condition, const char* file, int line) {
  static_cast<void>(std::fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, condition));
  std::abort();
}

}  // namespace eigenmeans

// An expression that aborts the process if its argument is false. Without EIGENMEANS_ASSERTIONS the argument
// is compiled but not evaluated. The macro is variadic so that the argument can contain template commas.
#define EIGENMEANS_ASSERT(...)                                                    \
  ((::eigenmeans::kAssertionsEnabled && !(__VA_ARGS__))                           \
       ? ::eigenmeans::report_assertion_failure(#__VA_ARGS__, __FILE__, __LINE__) \
       : void())
