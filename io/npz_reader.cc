#include <keen/io/formats.h>
#include <keen/io/json.h>
#include <keen/io/limits.h>
#include <keen/io/npy.h>
#include <keen/io/npz.h>
#include <keen/io/zip.h>

#include <algorithm>

namespace keen::detail {
namespace {

class MemberReader {
 public:
  MemberReader(const FileName& name, zip_t* archive, const zip_stat_t& entry)
      : name_(name), size_(entry.size), member_(zip_fopen_index(archive, entry.index, 0)) {
    if (member_ == nullptr) name_.fail("cannot read it: {}", zip_strerror(archive));
  }

  void read(char* buffer, size_t count) {
    // zlib counts in 32 bits.
    constexpr size_t kMostAtOnce = 1 << 30;
    for (size_t done = 0; done < count;) {
      const size_t more = read_some(buffer + done, std::min(count - done, kMostAtOnce));
      if (more == 0) name_.fail("it is cut short: the archive claims {} bytes for it", size_);
      done += more;
    }
  }

  void skip_all() {
    std::string block(size_t{1} << 16, '\0');
    for (uint64_t done = 0; done < size_; done += block.size()) {
      read(block.data(), std::min<uint64_t>(block.size(), size_ - done));
    }
  }

  /// libzip compares the checksum only at a read past the end.
  void check_end() {
    char extra = 0;
    if (read_some(&extra, 1) != 0)
      name_.fail("it goes on after the {} bytes that the archive claims", size_);
  }

 private:
  size_t read_some(char* buffer, size_t count) {
    const zip_int64_t result = zip_fread(member_.get(), buffer, count);
    if (result < 0) name_.fail("it is damaged: {}", zip_file_strerror(member_.get()));
    return result;
  }

  const FileName& name_;
  uint64_t size_;
  ZipMember member_;
};

ZipArchive open_archive(const MappedFile& file) {
  ZipError error;
  ZipArchive archive = open_zip(
      zip_source_buffer_create(file.data(), file.bytes().size(), 0, &error), ZIP_RDONLY, error);
  if (archive == nullptr) {
    file.fail(
        "the file is cut short or damaged: it starts as a zip archive, but its directory cannot be "
        "read ({})",
        zip_error_strerror(&error));
  }
  return archive;
}

/// Without folders, and what macOS adds to an archive that it packs.
std::vector<zip_stat_t> list_members(const MappedFile& file, zip_t* archive) {
  std::vector<zip_stat_t> entries;
  uint64_t room = file.bytes().size();
  limits::Allowance allowance(file, room, limits::kCompression);
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive, i, 0, &entry) != 0)
      file.fail("it is damaged: {}", zip_strerror(archive));
    if (entry.comp_size > room) {
      file.fail("its members claim more than its {} bytes: {} alone claims {}", file.bytes().size(),
                in_quotes(entry.name), entry.comp_size);
    }
    room -= entry.comp_size;
    allowance.take(entry.size, "unpacked members");
    const std::string_view name = entry.name;
    if (!name.ends_with('/') && !name.starts_with("__MACOSX/")) entries.push_back(entry);
  }
  return entries;
}

void refuse_if_pytorchs(const FileName& file, const std::vector<zip_stat_t>& entries) {
  const auto has = [&](std::string_view end) {
    return std::ranges::any_of(entries, [&](const zip_stat_t& entry) {
      return std::string_view(entry.name).ends_with(end);
    });
  };
  if (has("/data.pkl"))
    refuse_pickle(file, has("/constants.pkl") ? Pickler::kTorchScript : Pickler::kTorchSave);
}

Tensor read_member(const FileName& file, zip_t* archive, const zip_stat_t& entry) {
  const FileName name{file.op, fmt::format("{}: member {}", file.path, in_quotes(entry.name))};
  // Only unpacking shows whether a size is true. One that is far above the bytes behind it is tried
  // before it gets memory; such data unpacks fast.
  constexpr uint64_t kSmallBytes = 1 << 24;
  const uint64_t plausible = entry.comp_size * (entry.comp_method == ZIP_CM_STORE ? 1 : 8);
  if (entry.size > std::max(plausible, kSmallBytes)) MemberReader(name, archive, entry).skip_all();

  MemberReader reader(name, archive, entry);
  const Tensor tensor =
      read_npy(name, entry.size, [&](char* buffer, size_t count) { reader.read(buffer, count); });
  reader.check_end();
  return tensor;
}

}  // namespace

StateDict read_npz(const MappedFile& file) {
  const ZipArchive archive = open_archive(file);
  const std::vector<zip_stat_t> entries = list_members(file, archive.get());
  refuse_if_pytorchs(file, entries);
  limits::check_tensor_count(file, entries.size());
  StateDict state;
  for (const zip_stat_t& entry : entries) {
    std::string_view key = entry.name;
    if (key.ends_with(".npy")) key.remove_suffix(4);
    if (state.contains(key)) file.fail("it has the array {} twice", in_quotes(key));
    state[key] = read_member(file, archive.get(), entry);
  }
  return state;
}

}  // namespace keen::detail
