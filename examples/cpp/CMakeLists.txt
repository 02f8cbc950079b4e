cmake_minimum_required(VERSION 3.21)
project(cluster_points LANGUAGES CXX)

# A C++ program links one SIMD level, so choose one that its machines can run.
set(LEVEL baseline CACHE STRING "baseline, avx2, avx512, neon or neondot")
set(EIGENMEANS_LEVELS ${LEVEL})
add_subdirectory(../.. eigenmeans)

add_executable(cluster_points cluster_points.cpp)
target_link_libraries(cluster_points PRIVATE eigenmeans::${LEVEL})
