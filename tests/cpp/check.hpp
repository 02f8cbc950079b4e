// The test framework of the check program, which links every source file of this directory.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace eigenmeans::testing {

struct TestCase {
  const char* name;
  void (*run)();
};

inline std::vector<TestCase>& get_test_cases() {
  static std::vector<TestCase> test_cases;
  return test_cases;
}

// Runs during static initialization, where an exception could not be caught.
inline bool register_test(const TestCase& test_case) noexcept {
  get_test_cases().push_back(test_case);
  return true;
}

// Fails the running test with `message` unless `condition` holds.
inline void require(bool condition, const std::string& message) {
  if (!condition) throw std::runtime_error(message);
}

}  // namespace eigenmeans::testing

// Defines and registers a test: EIGENMEANS_TEST(test_name) { ... }
#define EIGENMEANS_TEST(name)                                                                           \
  void name();                                                                                          \
  [[maybe_unused]] const bool name##_is_registered = eigenmeans::testing::register_test({#name, name}); \
  void name()

#define EIGENMEANS_CHECK(...) \
  eigenmeans::testing::require((__VA_ARGS__), __FILE__ ":" + std::to_string(__LINE__) + ": " #__VA_ARGS__)
