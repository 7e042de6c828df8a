#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <keen/device/library.h>

#include <memory>

namespace keen::detail::opencl {

/// KEEN_OPENCL_PATH, or else the loader's path and CONDA_PREFIX.
extern const Search kSearch;

/// The part of OpenCL 1.2 that Keen uses.
struct Api {
  Library library{kSearch, {"libOpenCL.so.1"}};
  KEEN_IMPORT(clGetPlatformIDs);
  KEEN_IMPORT(clGetPlatformInfo);
  KEEN_IMPORT(clGetDeviceIDs);
  KEEN_IMPORT(clGetDeviceInfo);
  KEEN_IMPORT(clCreateContext);
  KEEN_IMPORT(clReleaseContext);
  KEEN_IMPORT(clCreateCommandQueue);
  KEEN_IMPORT(clFlush);
  KEEN_IMPORT(clCreateBuffer);
  KEEN_IMPORT(clReleaseMemObject);
  KEEN_IMPORT(clEnqueueReadBuffer);
  KEEN_IMPORT(clEnqueueWriteBuffer);
  KEEN_IMPORT(clEnqueueCopyBuffer);
  KEEN_IMPORT(clEnqueueMapBuffer);
  KEEN_IMPORT(clEnqueueUnmapMemObject);
  KEEN_IMPORT(clCreateProgramWithSource);
  KEEN_IMPORT(clCreateProgramWithBinary);
  KEEN_IMPORT(clBuildProgram);
  KEEN_IMPORT(clGetProgramInfo);
  KEEN_IMPORT(clGetProgramBuildInfo);
  KEEN_IMPORT(clReleaseProgram);
  KEEN_IMPORT(clCreateKernel);
  KEEN_IMPORT(clGetKernelWorkGroupInfo);
  KEEN_IMPORT(clReleaseKernel);
  KEEN_IMPORT(clSetKernelArg);
  KEEN_IMPORT(clEnqueueNDRangeKernel);
  KEEN_IMPORT(clEnqueueMarkerWithWaitList);
  KEEN_IMPORT(clEnqueueBarrierWithWaitList);
  KEEN_IMPORT(clCreateUserEvent);
  KEEN_IMPORT(clSetUserEventStatus);
  KEEN_IMPORT(clWaitForEvents);
  KEEN_IMPORT(clGetEventInfo);
  KEEN_IMPORT(clGetEventProfilingInfo);
  KEEN_IMPORT(clReleaseEvent);
};

/// Loads it on first use. Its functions may be called only if its library is usable.
const Api& api();

[[noreturn]] void throw_failure(cl_int status, const char* function);

inline void check(cl_int status, const char* function) {
  if (status != CL_SUCCESS) throw_failure(status, function);
}

/// Calls a function that returns an object, and its status in a last argument.
template <class Function, class... Arguments>
auto create(const char* name, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* object = function(arguments..., &status);
  check(status, name);
  return object;
}

struct Release {
  void operator()(cl_context context) const { api().clReleaseContext(context); }
  void operator()(cl_event event) const { api().clReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { api().clReleaseKernel(kernel); }
  void operator()(cl_mem buffer) const { api().clReleaseMemObject(buffer); }
  void operator()(cl_program program) const { api().clReleaseProgram(program); }
};
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

}  // namespace keen::detail::opencl

/// Calls OpenCL, and throws an Error that names the function if that fails.
#define KEEN_OPENCL(function, ...) \
  ::keen::detail::opencl::check(::keen::detail::opencl::api().function(__VA_ARGS__), #function)
#define KEEN_OPENCL_CREATE(function, ...) \
  ::keen::detail::opencl::create(#function, ::keen::detail::opencl::api().function, __VA_ARGS__)
