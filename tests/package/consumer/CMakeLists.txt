# A user's project. It builds the examples against an installed gpuferry, or against the source in GPUFERRY_SOURCE.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C CXX)

if(GPUFERRY_SOURCE)
  include(FetchContent)
  FetchContent_Declare(gpuferry SOURCE_DIR "${GPUFERRY_SOURCE}")
  FetchContent_MakeAvailable(gpuferry)
else()
  find_package(gpuferry 0.1 REQUIRED) # as a project written for the first release does
  find_package(gpuferry 0.2 REQUIRED)
  find_package(gpuferry REQUIRED) # as a dependency's own config file would
endif()

set(CMAKE_CXX_STANDARD 11) # gpuferry::cpp has to raise it
set(examples "${CMAKE_CURRENT_SOURCE_DIR}/../../../cpp/examples")

add_executable(minimal "${examples}/minimal.c")
target_link_libraries(minimal PRIVATE gpuferry::gpuferry)
gpuferry_copy_runtime(minimal)

add_executable(sum_workers "${examples}/sum_workers.cpp")
target_link_libraries(sum_workers PRIVATE gpuferry::cpp)
gpuferry_copy_runtime(sum_workers)
