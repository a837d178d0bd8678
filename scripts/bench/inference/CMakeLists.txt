cmake_minimum_required(VERSION 3.16)
project(inference-bench LANGUAGES CXX)

find_package(wccl 0.1 REQUIRED)
add_subdirectory(../../../examples/cpp-inference example)
add_executable(inference-bench main.cpp)
target_link_libraries(inference-bench PRIVATE engine)
add_kernels(inference-bench norm.hip)
