# The behaviour suite: one program, and one ctest test for each PROMISE and back end that it is tagged with.

find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h DOC "The folder that holds doctest/doctest.h" REQUIRED)
find_path(PICOJSON_INCLUDE_DIR picojson.h HINTS "${DOCTEST_INCLUDE_DIR}" PATH_SUFFIXES picojson
          DOC "The folder that holds picojson.h" REQUIRED)
find_package(Threads REQUIRED)

set(promises
    bad_input.cpp
    buffers.cpp
    callers_memory.cpp
    captures.cpp
    commands.cpp
    concat.cpp
    copies.cpp
    crashes.cpp
    devices.cpp
    exports.cpp
    first_options.cpp
    frozen_keeper_edges.cpp
    frozen_processes.cpp
    float8.cpp
    groups.cpp
    groups_failures.cpp
    groups_messages.cpp
    groups_random.cpp
    groups_storm.cpp
    groups_topologies.cpp
    groups_trees.cpp
    guest.cpp
    lifetimes.cpp
    log_file.cpp
    mishaps.cpp
    names.cpp
    pasted.cpp
    pause_storm.cpp
    paused_waits.cpp
    pinning.cpp
    prepared_reads.cpp
    queued_loops.cpp
    queueing.cpp
    queues.cpp
    queues_interrupted.cpp
    range_bounds.cpp
    ranges.cpp
    reduce.cpp
    resources.cpp
    routes.cpp
    routes_setting.cpp
    shortages.cpp
    staging.cpp
    strides.cpp
    temporary_spaces.cpp
    topologies.cpp
    total_ids.cpp
    totals.cpp
    totals_interrupted.cpp
    totals_queued.cpp
    totals_under_load.cpp
    trees.cpp
    trees_buffers.cpp
    trees_options.cpp
    trees_refusals.cpp
    trees_totals.cpp
    trees_wide.cpp
    waste.cpp
    watchdog.cpp)
if(WIN32)
  list(APPEND promises windows.cpp)
else()
  list(APPEND promises bad_clients.cpp cluster_faults.cpp clusters.cpp failure_points.cpp fork.cpp forking_server.cpp)
  list(APPEND promises cluster_threads.cpp cluster_versions.cpp)
  list(APPEND promises closed_streams.cpp large_pages.cpp starters_limits.cpp)
  list(APPEND promises idle.cpp loans.cpp scale.cpp segments.cpp storm.cpp)
endif()

# What touches every element is optimised. The rest only has to build quickly.
add_library(gpuferry_suite_values OBJECT support/plain.cpp support/values.cpp)
add_executable(
  gpuferry_suite
  ${promises} support/calls.cpp support/files.cpp support/harness.cpp support/long_work.cpp support/machine.cpp
  support/main.cpp support/memory.cpp support/process_${system}.cpp support/program.cpp support/storm_base.cpp
  support/worker.cpp support/fickle_caller.cpp support/pause_storm_worker.cpp support/trees.cpp)
set_target_properties(gpuferry_suite gpuferry_suite_values PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_link_libraries(gpuferry_suite_values PUBLIC gpuferry::gpuferry)
target_link_libraries(gpuferry_suite PRIVATE gpuferry_suite_values Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(gpuferry_suite PRIVATE ../common)
target_include_directories(gpuferry_suite SYSTEM PRIVATE "${DOCTEST_INCLUDE_DIR}" "${PICOJSON_INCLUDE_DIR}")
target_compile_definitions(
  gpuferry_suite
  PRIVATE DOCTEST_CONFIG_NO_POSIX_SIGNALS
          DOCTEST_CONFIG_SUPER_FAST_ASSERTS
          GPUFERRY_COMMAND="${GPUFERRY_COMMAND}"
          GPUFERRY_SIM_DIR="${GPUFERRY_SIM_DIR}")
if(NOT WIN32)
  add_library(gpuferry_failing_system MODULE support/failing_system.c)
  target_link_libraries(gpuferry_failing_system PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(gpuferry_failing_system PRIVATE ${GPUFERRY_WARNINGS})
  target_sources(gpuferry_suite PRIVATE support/scenarios.cpp support/storm_worker.cpp)
  add_dependencies(gpuferry_suite gpuferry_failing_system)
  set_source_files_properties(
    failure_points.cpp PROPERTIES COMPILE_DEFINITIONS GPUFERRY_FAILING_SYSTEM="$<TARGET_FILE:gpuferry_failing_system>")
  add_library(gpuferry_large_pages MODULE support/large_pages.c)
  target_link_libraries(gpuferry_large_pages PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(gpuferry_large_pages PRIVATE ${GPUFERRY_WARNINGS})
  add_dependencies(gpuferry_suite gpuferry_large_pages)
  target_compile_definitions(gpuferry_suite PRIVATE GPUFERRY_LARGE_PAGES="$<TARGET_FILE:gpuferry_large_pages>")
endif()
if(MINGW)
  target_link_options(gpuferry_suite PRIVATE -municode)
endif()
gpuferry_compile_together(gpuferry_suite support/main.cpp support/process_${system}.cpp windows.cpp failure_points.cpp)
if(NOT MSVC)
  # The suite indexes with the C API's signed extents throughout.
  target_compile_options(gpuferry_suite_values PRIVATE ${GPUFERRY_WARNINGS} -Wno-conversion -O2 -ffp-contract=off)
  target_compile_options(gpuferry_suite PRIVATE ${GPUFERRY_WARNINGS} -Wno-conversion -O0)
endif()

# Wine is slow, so tests/windows/run takes what has the label all_wine only if it is asked to. That is the arithmetic,
# and on the simulated driver all but how GPU memory is shared.
set(arithmetic concat.cpp float8.cpp reduce.cpp totals_under_load.cpp trees_options.cpp)
set(gpu_sharing buffers.cpp crashes.cpp devices.cpp exports.cpp groups.cpp groups_topologies.cpp pinning.cpp queues.cpp
                routes.cpp staging.cpp totals.cpp trees_buffers.cpp watchdog.cpp windows.cpp)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${promises})
foreach(source IN LISTS promises)
  file(READ ${source} text)
  string(REGEX MATCHALL "\nPROMISE\\([^)]*\\)" declarations "${text}")
  foreach(declaration IN LISTS declarations)
    string(REGEX MATCHALL "[a-z0-9_]+" tags "${declaration}")
    list(POP_FRONT tags name)
    if(WIN32 AND "linux" IN_LIST tags)
      continue()
    endif()
    foreach(backend host sim gpu)
      if(backend IN_LIST tags)
        set(test ${backend}.${name})
        if("long" IN_LIST tags)
          add_test(NAME ${test} COMMAND gpuferry_suite ${backend} ${name} 7200)
          set_tests_properties(${test} PROPERTIES LABELS long SKIP_RETURN_CODE 77 TIMEOUT 7300)
        else()
          add_test(NAME ${test} COMMAND gpuferry_suite ${backend} ${name})
          set_tests_properties(${test} PROPERTIES LABELS ${backend} SKIP_RETURN_CODE 77)
          if(CMAKE_CROSSCOMPILING AND (source IN_LIST arithmetic OR (backend STREQUAL "sim" AND NOT source IN_LIST gpu_sharing)))
            set_property(TEST ${test} APPEND PROPERTY LABELS all_wine)
          endif()
        endif()
      endif()
    endforeach()
    if("slow" IN_LIST tags)
      set_tests_properties(${test} PROPERTIES COST 100)
    endif()
    if("alone" IN_LIST tags)
      set_tests_properties(gpu.${name} PROPERTIES RUN_SERIAL ON)
      set_property(TEST gpu.${name} APPEND PROPERTY LABELS alone)
    endif()
  endforeach()
endforeach()
