#pragma once

// Open MPI, loaded at run time: a program that no launcher has started needs none.

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <span>

namespace keen::detail::mpi {

/// Loads the library at the first call, and throws if there is none.
void* symbol(const char* name);

/// Ends the job unless `status` is success.
void check(int status, const char* function);

/// Waits without holding a core for long, which a blocking call would.
void wait_for(std::span<MPI_Request> requests);

}  // namespace keen::detail::mpi

#define KEEN_MPI_SYMBOL(name)                                        \
  [] {                                                               \
    static void* const address = ::keen::detail::mpi::symbol(#name); \
    return address;                                                  \
  }()

#define KEEN_MPI(function, ...) \
  ::keen::detail::mpi::check(   \
      reinterpret_cast<decltype(&::function)>(KEEN_MPI_SYMBOL(function))(__VA_ARGS__), #function)

// Open MPI's constants are the addresses of its variables.
#undef OMPI_PREDEFINED_GLOBAL
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a type.
#define OMPI_PREDEFINED_GLOBAL(type, global) static_cast<type>(KEEN_MPI_SYMBOL(global))
