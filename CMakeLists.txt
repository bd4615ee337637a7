# Builds and installs gpuferry as a relocatable prefix. `cmake -LH` lists the options.
cmake_minimum_required(VERSION 3.18...3.28)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)
file(STRINGS Cargo.toml version_line REGEX "^version *= *\"" LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")

project(
  gpuferry
  VERSION ${version}
  DESCRIPTION "Moves arrays between processes and GPUs, and combines them on one GPU"
  LANGUAGES C CXX)

option(GPUFERRY_BUILD_MATLAB "Build the MATLAB package, if MATLAB or Octave is found" ON)
option(GPUFERRY_BUILD_EXAMPLES "Build the C and C++ examples" OFF)
option(GPUFERRY_BUILD_BENCH "Build the benchmarks" OFF)
option(GPUFERRY_BUILD_TESTS "Build the tests, and the examples that they run" OFF)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release, RelWithDebInfo or MinSizeRel" FORCE)
  endif()
endif()

# Without extensions the standard is spelled out on each command line, where clang-tidy reads it.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
if(MSVC)
  set(GPUFERRY_WARNINGS /W4)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:/utf-8>)
else()
  set(GPUFERRY_WARNINGS -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
endif()
if(WIN32)
  # Windows has no rpath, so programs lie beside the DLL.
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/bin>")
endif()

# Most of the time of compiling or linting a test goes to its headers, so several files share one reading of them.
# Their private names must therefore differ. The files that follow `target` stay apart.
function(gpuferry_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

include(cmake/Library.cmake)
include(cmake/Install.cmake)

if(GPUFERRY_BUILD_TESTS)
  enable_testing()
endif()
if(GPUFERRY_BUILD_MATLAB)
  add_subdirectory(mex)
endif()
if(GPUFERRY_BUILD_EXAMPLES OR GPUFERRY_BUILD_TESTS)
  add_subdirectory(cpp/examples)
endif()
if(GPUFERRY_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(GPUFERRY_BUILD_TESTS)
  add_subdirectory(tests)
endif()
