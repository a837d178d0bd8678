cmake_minimum_required(VERSION 3.16)
project(cpp-inference LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(wccl 0.1 REQUIRED)

add_executable(cpp-inference
  src/checkpoint.cpp src/decoder.cpp src/hub.cpp src/json.cpp src/main.cpp src/tokenizer.cpp)
target_link_libraries(cpp-inference PRIVATE wccl::cpp)
