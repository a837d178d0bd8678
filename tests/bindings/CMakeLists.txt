cmake_minimum_required(VERSION 3.16)
project(digests LANGUAGES C CXX)

find_package(wccl REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

add_executable(c digest.c)
target_link_libraries(c PRIVATE wccl::c)

add_executable(cpp digest.cpp)
target_link_libraries(cpp PRIVATE wccl::cpp)
