#pragma once

// A simulated CUDA: libcuda, NVRTC, cuBLASLt and cuDNN for a machine with no GPU. It takes every
// liberty that NVIDIA's documentation allows. What the real libraries report with an error code
// gets that code. What would be undefined on a card is a violation: one line on stderr, and
// abort().
//
//   KEEN_SIM_DEVICES   how many there are: 2
//   KEEN_SIM_ARCH      their compute capability: 90
//   KEEN_SIM_WAVE      the threads of a wavefront in tests/hip/simulator: 64
//   KEEN_SIM_MEMORY    the bytes of each: 1 GiB
//   KEEN_SIM_LARGE     1 gives them an H100's 132 multiprocessors of 2048 threads, not 4 of 512
//   KEEN_SIM_SEED      for the order of streams, blocks and threads: 0
//   KEEN_SIM_KEYS      0 hides device memory with mprotect even if the CPU has protection keys
//   KEEN_SIM_CXX       the host compiler for kernels: the one that built the simulator
//   KEEN_SIM_SOURCES   a folder in which to save every source that is compiled
//   KEEN_SIM_REAL      0 keeps the real cuBLASLt and cuDNN from checking descriptors
//
// The functions below are in libcuda.so.1. They name a function of any of the four libraries,
// without its version: "cuMemAlloc".

extern "C" {

/// After `skip` more good calls, the next `times` return `code` and do nothing. It replaces any
/// earlier request for that function, so 0 times cancels one. A negative number means for ever.
void keen_sim_fail(const char* function, int skip, int times, int code);

/// How often it has been called, failures included. "real:cudnnBackendFinalize" counts the calls
/// that were passed on to NVIDIA's own library.
long keen_sim_calls(const char* function);
/// How many of those returned no error.
long keen_sim_successes(const char* function);

/// How many calls have made the host wait for a device, whether or not that had work left: those
/// that synchronise, that free memory, or that copy to pageable memory.
long keen_sim_waits();

/// How many items of work, event records included, are enqueued and have not finished.
long keen_sim_pending();

/// Starts again as if KEEN_SIM_SEED had been `seed`.
void keen_sim_seed(unsigned seed);
}
