#include <keen/nn/data/pipeline.h>

#include <keen/core/fail.h>
#include <keen/ops/random.h>

#include <algorithm>

namespace keen::detail {

Sampler::Sampler(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const Tensor& tensor = tensors_[i];
    if (!tensor.defined() || tensor.dim() == 0) {
      fail(ErrorKind::kShape, "from_tensors", "tensor {} is {}, so it has no samples", i,
           tensor.defined() ? "0-d" : "undefined");
    }
    if (tensor.size(0) != tensors_[0].size(0)) {
      fail(ErrorKind::kShape, "from_tensors", "tensor {} has {} samples, but tensor 0 has {}", i,
           tensor.size(0), tensors_[0].size(0));
    }
  }
}

void Sampler::shuffle() { (batch_size_ == 0 ? shuffles_samples_ : shuffles_batches_) = true; }

void Sampler::batch(int64_t size, bool drop_last) {
  if (size < 1) fail(ErrorKind::kValue, "batch", "expected a positive size, but got {}", size);
  if (batch_size_ != 0) fail(ErrorKind::kValue, "batch", "the pipeline already gives batches");
  batch_size_ = size;
  drop_last_ = drop_last;
}

int64_t Sampler::size() const {
  const int64_t samples = tensors_[0].size(0);
  if (batch_size_ == 0) return samples;
  return samples / batch_size_ + (!drop_last_ && samples % batch_size_ != 0 ? 1 : 0);
}

void Sampler::start_pass() {
  const int64_t samples = tensors_[0].size(0);
  sample_order_ = shuffles_samples_ ? randperm(samples) : arange(samples);
  if (shuffles_batches_) batch_order_ = randperm(size());
}

void Sampler::fetch(int64_t position, std::span<Tensor> item) const {
  if (shuffles_batches_) position = batch_order_[position].item<int64_t>();
  const int64_t length = std::max<int64_t>(batch_size_, 1);
  const int64_t first = position * length;
  const Tensor indices =
      sample_order_.narrow(0, first, std::min(length, sample_order_.numel() - first));
  for (size_t i = 0; i < item.size(); ++i) {
    item[i] = tensors_[i].index_select(0, indices.to(tensors_[i].device()));
    if (batch_size_ == 0) item[i] = as_new(item[i].squeeze(0));
    if (device_) item[i] = item[i].to(*device_);
  }
}

}  // namespace keen::detail
