#pragma once

#include <keen/models/config.h>
#include <keen/nn/module.h>

namespace keen::models {

struct PretrainedOptions {
  Device device = {};
  /// Whatever the file has. Weights that are quantised stay so, and give this dtype.
  Dtype dtype = kFloat32;
  /// On the hub: a branch, a tag or a commit.
  std::string revision = "main";
};

/// A model's files, from which a model of your own loads as Keen's do.
class Pretrained {
 public:
  /// `name` is a repository on the hub or a folder, with config.json and safetensors; or a GGUF
  /// file of GPT-2 or a Llama, as a path or as "owner/repository/file.gguf". That is given Hugging
  /// Face's names.
  explicit Pretrained(const std::string& name, const PretrainedOptions& options = {});

  const Config& config() const { return config_; }
  /// Mapped, and downloaded only now.
  StateDict weights() const;
  /// Gives `model`, which may be on meta, these weights on the device and in the dtype of the
  /// options, and puts it in eval mode.
  void assign(nn::Module& model, StateDict weights) const;

 private:
  std::string name_;
  PretrainedOptions options_;
  /// Empty unless it is GGUF.
  StateDict gguf_;
  Config config_;
};

}  // namespace keen::models
