cmake_minimum_required(VERSION 3.16)
project(cpp-inference LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(GPU_TARGETS "gfx90a;gfx942;gfx950;gfx1100;gfx1151;gfx1201;sm_75;sm_80" CACHE STRING
  "The GPUs to build kernels for. sm_80 serves every later NVIDIA GPU")

find_package(wccl 0.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
find_program(GPU_COMPILER clang-22)
if(NOT GPU_COMPILER)
  message(WARNING "With no clang-22 or GPU_COMPILER, the program will run on the CPU only")
  set(GPU_TARGETS "")
endif()

# Compiles a HIP source to kernels/NAME.TARGET, where the programs of this build look for it.
function(add_kernels user source)
  get_filename_component(name ${source} NAME_WE)
  get_target_property(headers wccl::device INTERFACE_INCLUDE_DIRECTORIES)
  set(shared ${cpp-inference_SOURCE_DIR}/src)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/kernels)
  foreach(gpu ${GPU_TARGETS})
    if(gpu MATCHES "^sm_")
      set(flags -x cuda --cuda-device-only -nocudainc -nocudalib -Wno-unknown-cuda-version
        --cuda-feature=+ptx78 -S)
    else()
      set(flags -x hip --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib
        -mcode-object-version=5)
    endif()
    set(image ${CMAKE_BINARY_DIR}/kernels/${name}.${gpu})
    add_custom_command(OUTPUT ${image} DEPENDS ${source} ${shared}/kernels.hpp
      COMMAND ${GPU_COMPILER} ${flags} --offload-arch=${gpu} -std=c++20 -O3 -Wall -Wextra
        ${GPU_FLAGS} -I${headers} -I${shared} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${image})
    target_sources(${user} PRIVATE ${image})
  endforeach()
endfunction()

add_library(engine STATIC src/checkpoint.cpp src/config.cpp src/cpu.cpp src/decoder.cpp src/hub.cpp
  src/module.cpp src/options.cpp src/tokenizer.cpp src/weights.cpp)
set_source_files_properties(src/cpu.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_features(engine PUBLIC cxx_std_20)
target_include_directories(engine PUBLIC src)
target_link_libraries(engine PUBLIC wccl::cpp PRIVATE nlohmann_json::nlohmann_json PkgConfig::pcre2)
add_kernels(engine src/kernels.hip)

add_executable(cpp-inference src/main.cpp)
target_link_libraries(cpp-inference PRIVATE engine)

add_executable(sampling-test EXCLUDE_FROM_ALL tests/sampling.cpp)
target_link_libraries(sampling-test PRIVATE engine)
