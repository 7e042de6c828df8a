#include <keen/device/opencl/events.h>

#include <thread>

namespace keen::detail::opencl {
namespace {

/// Nothing is bound to start before a flush, nor may another queue wait for it.
Owned<cl_event> mark_end_of(cl_command_queue queue) {
  cl_event event = nullptr;
  KEEN_OPENCL(clEnqueueMarkerWithWaitList, queue, 0, nullptr, &event);
  Owned<cl_event> owned(event);
  KEEN_OPENCL(clFlush, queue);
  return owned;
}

cl_ulong nanoseconds_at(cl_event event) {
  cl_ulong time = 0;
  KEEN_OPENCL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof(time), &time,
              nullptr);
  return time;
}

}  // namespace

Marker::Event Marker::event() const {
  const std::scoped_lock lock(mutex_);
  return event_;
}

void Marker::place(void* stream) {
  Event fresh = mark_end_of(static_cast<cl_command_queue>(stream));
  const std::scoped_lock lock(mutex_);
  event_.swap(fresh);
}

bool Marker::has_passed() {
  cl_int status = CL_COMPLETE;
  KEEN_OPENCL(clGetEventInfo, event().get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(status),
              &status, nullptr);
  if (status < 0) throw_failure(status, "earlier work");
  return status == CL_COMPLETE;
}

void Marker::wait() {
  const Event held = event();
  cl_event handle = held.get();
  KEEN_OPENCL(clWaitForEvents, 1, &handle);
}

void Marker::hold(void* stream) {
  const Event held = event();
  cl_event handle = held.get();
  KEEN_OPENCL(clEnqueueBarrierWithWaitList, static_cast<cl_command_queue>(stream), 1, &handle,
              nullptr);
}

double Marker::milliseconds_since(const hardware::Marker& earlier) const {
  const cl_ulong start = nanoseconds_at(static_cast<const Marker&>(earlier).event().get());
  return static_cast<double>(static_cast<cl_long>(nanoseconds_at(event().get()) - start)) / 1e6;
}

void HostCalls::add(cl_context context, cl_command_queue queue, void (*function)(void*),
                    void* data) {
  const std::scoped_lock lock(mutex_);
  if (!is_served_) std::thread(&HostCalls::serve, this).detach();
  is_served_ = true;
  cl_event done = KEEN_OPENCL_CREATE(clCreateUserEvent, context);
  Owned<cl_event> owned(done);
  calls_.push_back({mark_end_of(queue), std::move(owned), function, data});
  const cl_int status = api().clEnqueueBarrierWithWaitList(queue, 1, &done, nullptr);
  if (status != CL_SUCCESS) calls_.pop_back();
  check(status, "clEnqueueBarrierWithWaitList");
}

void HostCalls::serve() {
  std::unique_lock lock(mutex_);
  while (!calls_.empty()) {
    Call call = std::move(calls_.front());
    calls_.pop_front();
    lock.unlock();
    cl_event turn = call.turn.get();
    // After a failure it is skipped, and the queue's later work fails too.
    const cl_int status = api().clWaitForEvents(1, &turn);
    call.turn.reset();
    if (status == CL_SUCCESS) call.function(call.data);
    api().clSetUserEventStatus(call.done.get(), status == CL_SUCCESS ? CL_COMPLETE : status);
    lock.lock();
  }
  is_served_ = false;
}

}  // namespace keen::detail::opencl
