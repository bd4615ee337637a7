# The ctest suites. A test is named BACKEND.NAME and labelled BACKEND, which is host (no driver), sim (the simulated
# driver) or gpu (a real one). One that takes long is labelled long instead.
# A test that can't run exits with 77, and ctest reports it as skipped.

set(GPUFERRY_COMMAND "${PROJECT_BINARY_DIR}/bin/gpuferry${CMAKE_EXECUTABLE_SUFFIX}")

find_path(DOCTEST_INCLUDE_DIR doctest/doctest.h DOC "The folder that holds doctest/doctest.h" REQUIRED)

if(WIN32)
  set(system windows)
else()
  set(system linux)
endif()
if(MSVC)
  add_compile_options(/bigobj)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
endif()

set(GPUFERRY_SIM_DIR "" CACHE PATH "What tests/sim/build made; if empty, it is built with cargo")
if(NOT GPUFERRY_SIM_DIR AND NOT GPUFERRY_PREBUILT_DIR)
  set(GPUFERRY_SIM_DIR "${PROJECT_BINARY_DIR}/sim")
  if(WIN32)
    set(place "${CMAKE_COMMAND}" -E copy_if_different "${GPUFERRY_CARGO_OUTPUT_DIR}/cuda.dll"
              "${GPUFERRY_SIM_DIR}/nvcuda.dll")
  else()
    set(place "${CMAKE_CURRENT_SOURCE_DIR}/sim/build" "${GPUFERRY_SIM_DIR}" "${GPUFERRY_CARGO_OUTPUT_DIR}/libcuda.so")
  endif()
  add_custom_target(
    gpuferry_sim ALL
    COMMAND ${GPUFERRY_CARGO_BUILD} -p gpuferry-sim
    COMMAND ${place}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Updating the simulated driver"
    USES_TERMINAL VERBATIM)
  add_dependencies(gpuferry_sim gpuferry_library) # one cargo at a time
endif()

# Registers BACKEND.NAME, which runs the executable `target` and expects a line of output to match `pattern`.
function(gpuferry_add_test backend name pattern target)
  add_test(NAME ${backend}.${name} COMMAND gpuferry_suite ${backend} program "${pattern}" $<TARGET_FILE:${target}> ${ARGN})
  set_tests_properties(${backend}.${name} PROPERTIES LABELS ${backend} SKIP_RETURN_CODE 77 TIMEOUT 180)
endfunction()

add_subdirectory(conformance)
foreach(backend sim gpu)
  gpuferry_add_test(${backend} conformance "^[1-9][0-9]* facts, 0 disagreements$" gpuferry_conformance)
endforeach()
# It watches the whole GPU's free memory.
set_tests_properties(gpu.conformance PROPERTIES RUN_SERIAL ON LABELS "gpu;alone")

add_subdirectory(suite)
add_subdirectory(matlab)
add_subdirectory(cpp)
add_subdirectory(package)
add_subdirectory(compat)
add_subdirectory(manual)
add_subdirectory(sanitizers)
add_subdirectory(python)
add_subdirectory(outside)
