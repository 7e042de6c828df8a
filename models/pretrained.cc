#include <keen/models/pretrained.h>

#include <keen/io/files.h>
#include <keen/models/gguf_models.h>
#include <keen/models/hub.h>
#include <keen/ops/packed.h>

#include <set>

namespace keen::models {

Pretrained::Pretrained(const std::string& name, const PretrainedOptions& options)
    : name_(name),
      options_(options),
      gguf_(detail::names_gguf_file(name) ? detail::open_gguf(name, options.revision)
                                          : StateDict()),
      config_(gguf_.metadata().empty()
                  ? Config::from_file(hub_file(name, "config.json", {options.revision}))
                  : detail::config_of_gguf(name, gguf_)) {
  detail::check_floating("Pretrained", options.dtype);
}

StateDict Pretrained::weights() const {
  if (!gguf_.empty()) return detail::weights_of_gguf(gguf_, config_);
  const HubOptions where{options_.revision};
  const std::string path =
      first_hub_file(name_, {"model.safetensors", "model.safetensors.index.json"}, where);
  if (path.ends_with(".json")) {
    const Config places = Config::from_file(path)["weight_map"];
    std::set<std::string> shards;
    for (const std::string& key : places.keys()) shards.insert(places.get<std::string>(key));
    for (const std::string& shard : shards) hub_file(name_, shard, where);
  }
  return load(path);
}

void Pretrained::assign(nn::Module& model, StateDict weights) const {
  for (auto& [name, weight] : weights) {
    weight = detail::converted_as_packed(
        weight, {.dtype = weight.is_floating_point() ? options_.dtype : weight.dtype(),
                 .device = options_.device});
  }
  // An older file has no counts of batches.
  for (const auto& [name, buffer] : model.named_buffers()) {
    if (name.ends_with("num_batches_tracked") && !weights.contains(name))
      weights[name] = buffer.new_zeros(buffer.sizes(), {.device = options_.device});
  }
  try {
    model.load_state_dict(weights, {.assign = true});
  } catch (const Error& error) {
    detail::fail(ErrorKind::kFile, "Pretrained", "{}: the weights do not go with the config: {}",
                 name_, error.cause());
  }
  model.eval();
}

}  // namespace keen::models
