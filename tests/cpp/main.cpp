// Runs every registered test, or only those whose name contains the first argument.
#include <exception>
#include <iostream>
#include <string_view>

#include "check.hpp"
#include "simd/vector.hpp"

int main(int argument_count, char** arguments) {
  const std::string_view name_filter = argument_count > 1 ? arguments[1] : "";
  int test_count = 0;
  int failure_count = 0;
  for (const auto& [name, run] : eigenmeans::testing::get_test_cases()) {
    if (std::string_view(name).find(name_filter) == std::string_view::npos) continue;
    ++test_count;
    try {
      run();
    } catch (const std::exception& error) {
      ++failure_count;
      std::cerr << name << " failed: " << error.what() << '\n';
    }
  }
  std::cout << test_count - failure_count << " of " << test_count << " tests passed with "
            << eigenmeans::kVectorBytes << "-byte vectors.\n";
  return test_count > 0 && failure_count == 0 ? 0 : 1;
}
