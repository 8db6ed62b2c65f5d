// Ends the program with code 1 on any CUDA error.
#pragma once
#include <cstdio>
#include <cstdlib>

constexpr size_t MIB = 1 << 20;

template <typename Status> static void check(Status status) {
    if (status == 0) return;
    fprintf(stderr, "CUDA error %d\n", (int)status);
    exit(1);
}
