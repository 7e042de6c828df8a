#include <keen/device/opencl/card.h>

#include <keen/core/fail.h>
#include <keen/device/dialects.h>
#include <keen/device/opencl/buffers.h>
#include <keen/device/opencl/clblast.h>
#include <keen/device/opencl/events.h>

#include <atomic>
#include <bit>
#include <map>

namespace keen::detail::opencl {
namespace {

cl_command_queue as_queue(void* stream) { return static_cast<cl_command_queue>(stream); }

/// A kernel holds its arguments, so only one thread at a time can launch it.
struct Function {
  explicit Function(Owned<cl_kernel> kernel) : kernel(std::move(kernel)) {}
  Owned<cl_kernel> kernel;
  std::mutex mutex;
};

class Card final : public hardware::Card {
 public:
  explicit Card(const CardFacts& facts) : facts_(facts) {
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, std::bit_cast<cl_context_properties>(facts.platform), 0};
    context_.reset(KEEN_OPENCL_CREATE(clCreateContext, properties, 1, &facts.id, nullptr, nullptr));
    mapping_queue_ = KEEN_OPENCL_CREATE(clCreateCommandQueue, context_.get(), facts.id, 0);
  }

  // Drivers find memory for a buffer only when it is used, too late to tell which was too much.
  void* allocate(size_t bytes) override {
    if (used_ + bytes > facts_.memory_bytes) return nullptr;
    Owned<cl_mem> buffer = new_buffer(CL_MEM_READ_WRITE, bytes);
    if (buffer == nullptr) return nullptr;
    void* address = adopt(std::move(buffer), bytes);
    used_ += bytes;
    return address;
  }

  void release(void* memory) override { used_ -= discard(memory); }

  // A copy from or to other memory may block, whatever it is told.
  void* allocate_pinned(size_t bytes) override {
    Owned<cl_mem> buffer = new_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes);
    if (buffer == nullptr) return nullptr;
    void* memory = KEEN_OPENCL_CREATE(clEnqueueMapBuffer, mapping_queue_, buffer.get(), CL_TRUE,
                                      CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr);
    const std::scoped_lock lock(mutex_);
    pinned_.emplace(memory, std::move(buffer));
    return memory;
  }

  void release_pinned(void* memory) override {
    std::unique_lock lock(mutex_);
    const auto entry = pinned_.extract(memory);
    lock.unlock();
    // The buffer goes whatever these say, and an error would have the caller keep the memory.
    api().clEnqueueUnmapMemObject(mapping_queue_, entry.mapped().get(), memory, 0, nullptr,
                                  nullptr);
    api().clFlush(mapping_queue_);
  }

  std::string describe_memory() override {
    return fmt::format("the device has {} MiB, and at most {} in one buffer",
                       facts_.memory_bytes >> 20, facts_.largest_buffer >> 20);
  }

  void upload(void* stream, void* to, const void* from, size_t bytes) override {
    const auto [buffer, offset] = locate(to);
    KEEN_OPENCL(clEnqueueWriteBuffer, as_queue(stream), buffer, CL_FALSE, offset, bytes, from, 0,
                nullptr, nullptr);
  }

  void download(void* stream, void* to, const void* from, size_t bytes) override {
    const auto [buffer, offset] = locate(from);
    KEEN_OPENCL(clEnqueueReadBuffer, as_queue(stream), buffer, CL_FALSE, offset, bytes, to, 0,
                nullptr, nullptr);
  }

  void copy(void* stream, void* to, hardware::Card& /*source*/, const void* from,
            size_t bytes) override {
    const Place source = locate(from);
    const Place target = locate(to);
    KEEN_OPENCL(clEnqueueCopyBuffer, as_queue(stream), source.buffer, target.buffer, source.offset,
                target.offset, bytes, 0, nullptr, nullptr);
  }

  std::string compile(const std::string& name, const std::string& source) override {
    const char* text = source.c_str();
    const Owned<cl_program> program(
        KEEN_OPENCL_CREATE(clCreateProgramWithSource, context_.get(), 1, &text, nullptr));
    build(program.get(), name);
    size_t size = 0;
    KEEN_OPENCL(clGetProgramInfo, program.get(), CL_PROGRAM_BINARY_SIZES, sizeof(size), &size,
                nullptr);
    // A driver need not give binaries.
    if (size == 0) return kSourceTag + source;
    std::string image(size, '\0');
    char* bytes = image.data();
    KEEN_OPENCL(clGetProgramInfo, program.get(), CL_PROGRAM_BINARIES, sizeof(bytes),
                static_cast<void*>(&bytes), nullptr);
    return image;
  }

  void* load(const std::string& name, const std::string& image) override {
    const char* text = image.c_str();
    const auto* bytes = reinterpret_cast<const unsigned char*>(text);
    const size_t size = image.size();
    const Owned<cl_program> program(
        image.starts_with(kSourceTag)
            ? KEEN_OPENCL_CREATE(clCreateProgramWithSource, context_.get(), 1, &text, nullptr)
            : KEEN_OPENCL_CREATE(clCreateProgramWithBinary, context_.get(), 1, &facts_.id, &size,
                                 &bytes, nullptr));
    build(program.get(), name);
    Owned<cl_kernel> kernel(KEEN_OPENCL_CREATE(clCreateKernel, program.get(), name.c_str()));
    check_limits(kernel.get(), name);
    return new Function(std::move(kernel));
  }
  void unload(void* kernel) noexcept override { delete static_cast<Function*>(kernel); }

  void launch(void* stream, void* kernel, int64_t blocks, int threads,
              std::span<const hardware::Argument> arguments) override {
    check_grid(blocks, facts_.most_threads / threads);
    Function& function = *static_cast<Function*>(kernel);
    const std::scoped_lock lock(function.mutex);
    cl_uint index = 0;
    const auto pass = [&](size_t size, const void* bytes) {
      KEEN_OPENCL(clSetKernelArg, function.kernel.get(), index++, size, bytes);
    };
    for (const hardware::Argument& argument : arguments) {
      if (!argument.is_address) {
        pass(argument.size, argument.bytes);
        continue;
      }
      const Place place = locate(*static_cast<const void* const*>(argument.bytes));
      pass(sizeof(void*), static_cast<const void*>(&place.buffer));
      pass(sizeof(place.offset), &place.offset);
    }
    const size_t each = threads;
    const size_t all = blocks * each;
    KEEN_OPENCL(clEnqueueNDRangeKernel, as_queue(stream), function.kernel.get(), 1, nullptr, &all,
                &each, 0, nullptr, nullptr);
    // So that the device starts while the host goes on. To flush each one is slow in some drivers.
    constexpr unsigned kBatch = 16;
    if (++launches_ % kBatch == 0) KEEN_OPENCL(clFlush, as_queue(stream));
  }

  void* new_stream() override {
    return KEEN_OPENCL_CREATE(clCreateCommandQueue, context_.get(), facts_.id,
                              CL_QUEUE_PROFILING_ENABLE);
  }

  std::unique_ptr<hardware::Marker> new_marker(bool /*is_timed*/) override {
    return std::make_unique<Marker>();
  }

  void call(void* stream, void (*function)(void*), void* data) override {
    const std::scoped_lock lock(mutex_);
    host_calls_[stream].add(context_.get(), as_queue(stream), function, data);
  }

  bool multiply(void* stream, const hardware::Product& product) override {
    return multiply_in_clblast(as_queue(stream), product);
  }

 private:
  static constexpr char kSourceTag[] = "// The source, for want of a binary.\n";

  /// Null if there is no room.
  Owned<cl_mem> new_buffer(cl_mem_flags flags, size_t bytes) const {
    if (bytes > facts_.largest_buffer) return nullptr;
    cl_int status = CL_SUCCESS;
    Owned<cl_mem> buffer(api().clCreateBuffer(context_.get(), flags, bytes, nullptr, &status));
    if (status != CL_MEM_OBJECT_ALLOCATION_FAILURE && status != CL_OUT_OF_RESOURCES &&
        status != CL_OUT_OF_HOST_MEMORY)
      check(status, "clCreateBuffer");
    return buffer;
  }

  void check_limits(cl_kernel kernel, const std::string& name) const {
    cl_ulong shared = 0;
    KEEN_OPENCL(clGetKernelWorkGroupInfo, kernel, facts_.id, CL_KERNEL_LOCAL_MEM_SIZE,
                sizeof(shared), &shared, nullptr);
    if (std::cmp_greater(shared, facts_.properties.shared_bytes)) {
      fail(ErrorKind::kDevice, "opencl", "the kernel {} shares {} bytes, and the device allows {}",
           name, shared, facts_.properties.shared_bytes);
    }
    size_t most = 0;
    size_t wanted[3] = {};
    KEEN_OPENCL(clGetKernelWorkGroupInfo, kernel, facts_.id, CL_KERNEL_WORK_GROUP_SIZE,
                sizeof(most), &most, nullptr);
    KEEN_OPENCL(clGetKernelWorkGroupInfo, kernel, facts_.id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                sizeof(wanted), wanted, nullptr);
    if (wanted[0] > most) {
      fail(ErrorKind::kDevice, "opencl",
           "the kernel {} needs blocks of {} threads, and the device allows it {}", name, wanted[0],
           most);
    }
  }

  void build(cl_program program, const std::string& name) const {
    const cl_int status =
        api().clBuildProgram(program, 1, &facts_.id, facts_.options.c_str(), nullptr, nullptr);
    if (status != CL_BUILD_PROGRAM_FAILURE) return check(status, "clBuildProgram");
    size_t size = 0;
    KEEN_OPENCL(clGetProgramBuildInfo, program, facts_.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::string log(size, '\0');
    KEEN_OPENCL(clGetProgramBuildInfo, program, facts_.id, CL_PROGRAM_BUILD_LOG, size, log.data(),
                nullptr);
    fail(ErrorKind::kDevice, "opencl", "the driver cannot compile the kernel {}:\n{}", name,
         from_first_error(log));
  }

  const CardFacts& facts_;
  Owned<cl_context> context_;
  /// It has no other work, for which a mapping would wait.
  cl_command_queue mapping_queue_;
  std::atomic<size_t> used_{0};
  std::atomic<unsigned> launches_{0};
  std::mutex mutex_;
  std::map<void*, Owned<cl_mem>> pinned_;
  std::map<void*, HostCalls> host_calls_;
};

}  // namespace

std::unique_ptr<hardware::Card> open_card(const CardFacts& facts) {
  return std::make_unique<Card>(facts);
}

}  // namespace keen::detail::opencl
