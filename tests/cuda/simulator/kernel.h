#pragma once

// What a compiled kernel and the driver know of each other.

namespace keen::sim {

/// Declares types here, and keeps their text for the kernel's side.
#define KEEN_SIM_ON_BOTH_SIDES(...) \
  __VA_ARGS__                       \
  inline constexpr char kKernelTypes[] = #__VA_ARGS__;

// clang-format off
KEEN_SIM_ON_BOTH_SIDES(
  struct Triple { unsigned x, y, z; };
  struct Parameter { unsigned size; bool is_pointer; };

  /// The driver fills it in, and changes `thread` whenever it runs another.
  struct Runtime {
    Triple thread, block, threads, blocks;
    /// `site` tells the barriers in the source apart.
    void (*barrier)(int site);
    /// The mask 0 stands for all the lanes that the warp has.
    unsigned (*shuffle_xor)(unsigned mask, unsigned value, int distance);
    float (*from_half)(unsigned short bits);
    unsigned short (*to_half)(float value);
    double (*erfinv)(double value);
  };

  /// A module exports one, as keen_sim_kernel.
  struct Kernel {
    const char* name;
    void (*run_thread)(void* const* arguments);
    /// They end with one of size 0.
    const Parameter* parameters;
    unsigned most_threads;
    /// 32, but for AMD's wavefronts of 64.
    unsigned warp;
    char* shared_start;
    char* shared_end;
    Runtime* runtime;
  };
)
// clang-format on

#undef KEEN_SIM_ON_BOTH_SIDES

inline constexpr unsigned kWarp = 32;
inline constexpr unsigned kMostThreads = 1024;
inline constexpr unsigned kMostThreadsInZ = 64;
inline constexpr unsigned kMostBlocksInX = 0x7FFFFFFF;
inline constexpr unsigned kMostBlocksInYOrZ = 0xFFFF;
inline constexpr unsigned kMostSharedBytes = 48 << 10;

}  // namespace keen::sim
