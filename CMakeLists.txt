cmake_minimum_required(VERSION 3.21)
project(eigenmeans LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The flags of each SIMD level, best level first. `wide` runs the 512-bit logic on any processor.
if(CMAKE_OSX_ARCHITECTURES)
  set(processor ${CMAKE_OSX_ARCHITECTURES})
else()
  set(processor ${CMAKE_SYSTEM_PROCESSOR})
endif()
if(processor MATCHES "x86_64|AMD64")
  set(all_levels avx512 avx2 baseline)
elseif(processor MATCHES "aarch64|arm64")
  set(all_levels neondot neon)
else()
  set(all_levels baseline)
endif()
set(flags_avx2 -mavx2 -mfma -mbmi -mpopcnt)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set(flags_neondot -march=armv8.2-a+dotprod)
set(flags_wide -DEIGENMEANS_VECTOR_BYTES=64)

set(EIGENMEANS_LEVELS "${all_levels}" CACHE STRING "The SIMD levels to build")
option(EIGENMEANS_PYTHON "Build the Python modules" OFF)
option(EIGENMEANS_BENCH "Build the C++ benchmark, for the first level" OFF)
option(EIGENMEANS_CHECKS "Build a check of the kernels that needs no Python, for each level" OFF)

find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
if(APPLE AND NOT DEFINED OpenMP_ROOT)
  execute_process(COMMAND brew --prefix libomp OUTPUT_VARIABLE OpenMP_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)

# One library for each level, as code built for two levels must never meet in one binary.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} cpp/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "^cpp/bindings/")
foreach(level IN LISTS EIGENMEANS_LEVELS)
  add_library(eigenmeans_${level} STATIC EXCLUDE_FROM_ALL ${core_sources})
  add_library(eigenmeans::${level} ALIAS eigenmeans_${level})
  target_compile_features(eigenmeans_${level} PUBLIC cxx_std_17)
  target_compile_options(eigenmeans_${level} PUBLIC ${flags_${level}} -fno-fast-math -Wno-psabi
                                             PRIVATE -ffp-contract=fast -fno-math-errno)
  target_compile_definitions(eigenmeans_${level} PUBLIC EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)
  target_include_directories(eigenmeans_${level} PUBLIC cpp)
  target_link_libraries(eigenmeans_${level} PUBLIC Eigen3::Eigen OpenMP::OpenMP_CXX)
  set_target_properties(eigenmeans_${level} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                                       VISIBILITY_INLINES_HIDDEN ON)
endforeach()

if(EIGENMEANS_BENCH)
  list(GET EIGENMEANS_LEVELS 0 first_level)
  add_executable(eigenmeans_bench bench/cpp/kernels.cpp)
  target_link_libraries(eigenmeans_bench PRIVATE eigenmeans::${first_level})
endif()

if(EIGENMEANS_CHECKS)
  foreach(level IN LISTS EIGENMEANS_LEVELS)
    add_executable(check_${level} tests/cpp/check_kernels.cpp)
    target_link_libraries(check_${level} PRIVATE eigenmeans::${level})
  endforeach()
endif()

if(EIGENMEANS_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  Python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu_features.cpp)
  install(TARGETS _cpu DESTINATION eigenmeans)
  foreach(level IN LISTS EIGENMEANS_LEVELS)
    pybind11_add_module(_core_${level} NO_EXTRAS cpp/bindings/arrays.cpp cpp/bindings/module.cpp cpp/bindings/kmeans.cpp
                        cpp/bindings/minibatch.cpp cpp/bindings/gather_rows.cpp
                        cpp/bindings/remote_assignment_step.cpp cpp/bindings/pca.cpp)
    target_link_libraries(_core_${level} PRIVATE eigenmeans::${level})
    target_compile_options(_core_${level} PRIVATE -O2)
    # As one unit, pybind11's own code is compiled once.
    set_target_properties(_core_${level} PROPERTIES UNITY_BUILD ON)
    target_compile_definitions(
      _core_${level} PRIVATE EIGENMEANS_MODULE=_core_${level}
                             EIGENMEANS_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
    install(TARGETS _core_${level} DESTINATION eigenmeans)
  endforeach()
endif()
