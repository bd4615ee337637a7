# The native benchmarks, which bench/run drives. They build without a CUDA toolkit.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(STATUS "The benchmarks run on Linux only")
  return()
endif()

add_executable(
  gpuferry_bench
  native/accumulate.cpp native/first_call.cpp native/fused.cpp native/gpu.cpp native/host_sum.cpp native/main.cpp
  native/queue.cpp
  native/cluster.cpp native/rounds.cpp native/scale.cpp native/scatter.cpp native/staged.cpp native/team.cpp
  native/ways.cpp native/window.cpp native/keeper_load.cpp native/loop.cpp native/loop_ways.cpp native/trees.cpp)
target_sources(gpuferry_bench PRIVATE native/groups_host.cpp native/groups_loop.cpp native/groups_staged.cpp native/ranks.cpp)
# So that bench/stage can move it.
set_target_properties(gpuferry_bench PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
gpuferry_compile_together(gpuferry_bench native/main.cpp)
find_package(Threads REQUIRED)
target_include_directories(gpuferry_bench PRIVATE "${PROJECT_SOURCE_DIR}/tests/common")
target_compile_options(gpuferry_bench PRIVATE ${GPUFERRY_WARNINGS})
target_link_libraries(gpuferry_bench PRIVATE gpuferry::gpuferry Threads::Threads rt ${CMAKE_DL_LIBS})

# The C side of the parts that compare Python with C, which they load from beside the program.
add_library(gpuferry_bench_module MODULE native/beside_python.cpp native/gpu.cpp)
target_sources(gpuferry_bench_module PRIVATE native/beside_python_groups.cpp)
set_target_properties(gpuferry_bench_module PROPERTIES OUTPUT_NAME gpuferry_bench PREFIX "" BUILD_RPATH_USE_ORIGIN ON
                      LIBRARY_OUTPUT_DIRECTORY "$<TARGET_FILE_DIR:gpuferry_bench>")
target_include_directories(gpuferry_bench_module PRIVATE "${PROJECT_SOURCE_DIR}/tests/common")
target_compile_options(gpuferry_bench_module PRIVATE ${GPUFERRY_WARNINGS})
target_link_libraries(gpuferry_bench_module PRIVATE gpuferry::gpuferry ${CMAKE_DL_LIBS})
add_dependencies(gpuferry_bench gpuferry_bench_module)

# The program loads its own kernels from the PTX file beside it.
include(Kernels.cmake)
gpuferry_bench_kernels(gpuferry_bench "${CMAKE_CURRENT_BINARY_DIR}/gpuferry_bench.ptx")

if(GPUFERRY_BUILD_TESTS AND (GPUFERRY_SIM_DIR OR NOT GPUFERRY_PREBUILT_DIR))
  set(sim "$<IF:$<BOOL:${GPUFERRY_SIM_DIR}>,${GPUFERRY_SIM_DIR},${PROJECT_BINARY_DIR}/sim>")
  add_test(NAME sim.bench_rehearsal
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run" --rehearse --program "$<TARGET_FILE:gpuferry_bench>" --json
                   "${CMAKE_CURRENT_BINARY_DIR}/rehearsal.json" native)
  set_tests_properties(sim.bench_rehearsal PROPERTIES LABELS sim TIMEOUT 180 ENVIRONMENT "LD_LIBRARY_PATH=${sim}")
endif()
