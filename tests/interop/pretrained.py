"""Makes small models with transformers, and records what it, or timm, answers for any model.

usage: pretrained.py small FOLDER [KIND...] | answer FOLDER NAME... | resnet FOLDER NAME
"""

import json
import sys
from pathlib import Path

import gguf
import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import decoders, pre_tokenizers, processors

TEXTS = [
    "Hello, world! It's 2026; they'll've gone, DON'T you think?",
    "naïve café, Ångström, e\u0301, Straße, İstanbul, ﬁne",
    "日本語のテキスト、中文文本，한국어 ١٢٣ ४५६ ½ Ⅷ ²",  # noqa: RUF001
    "emoji 😀👍🏽 👨\u200d👩\u200d👧 🇩🇪 ❤\ufe0f",
    "  two  spaces\t\ttabs \n\n\r\n end   ",
    "no\u00a0break\u2003em\u3000wide\u200bzero\u180emongolian \u180e\u0085next\u2028line\x1c\x1f x",
    "1234567 3.14159 1,000,000 x86_64 0x1F",
    "before<|endoftext|>after <|im_start|> <|endoftext| <|eot_id|>",
    "\x00\x04\x7f control",
    " ",
    "",
    "a" * 3000 + " " * 3000 + "!" * 3000,
]
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):",
    "Once upon a time, there was a",
    "Water boils at",
    "Licensed under the",
]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi!"},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "\nWhat is 2+2?"},
]
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LICENCE = (Path(__file__).parents[2] / "LICENSE").read_text()
VOCABULARY = 640


def tokenizer_of(kind):
    plain = pre_tokenizers.ByteLevel(add_prefix_space=kind == "gpt2", use_regex=kind != "llama3")
    steps = {
        "gpt2": [plain],
        "llama": [pre_tokenizers.Digits(individual_digits=True), plain],
        "llama3": [pre_tokenizers.Split(tokenizers.Regex(LLAMA3_WORDS), "isolated"), plain],
    }[kind]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=kind == "llama3"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps) if len(steps) > 1 else plain
    tokenizer.decoder = decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY - 3,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([LICENCE, *TEXTS[:-1] * 20], trainer)
    tokenizer.add_tokens(["DON'T"])
    if kind == "llama3":
        first = [("<|endoftext|>", 0)]
        tokenizer.post_processor = processors.TemplateProcessing("<|endoftext|> $A", None, first)
    return tokenizer


def small_models():
    common = {
        "vocab_size": VOCABULARY,
        "initializer_range": 0.15,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    llama = {
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 1024,
        **common,
    }
    stretched = {
        "rope_type": "llama3",
        "rope_theta": 500.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    }
    return {
        "gpt2": transformers.GPT2Config(n_embd=64, n_layer=2, n_head=4, n_positions=160, **common),
        "llama": transformers.LlamaConfig(num_key_value_heads=2, tie_word_embeddings=True, **llama),
        "llama3": transformers.LlamaConfig(
            num_key_value_heads=1,
            head_dim=24,
            attention_bias=True,
            mlp_bias=True,
            rope_parameters=stretched,
            **llama,
        ),
    }


def write_gguf(model, tokenizer, path):
    """As llama.cpp's converter does, which also makes the two halves of a head neighbours."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    described = json.loads(tokenizer.to_str())
    kinds = {token["id"]: 3 if token["special"] else 4 for token in described["added_tokens"]}
    ids = range(tokenizer.get_vocab_size())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokenizer.id_to_token(i) for i in ids])
    writer.add_token_types([kinds.get(i, 1) for i in ids])
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, (".weight",)), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make_small(folder):
    for kind, config in small_models().items():
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config)
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.data += 0.1 * torch.randn_like(parameter)
        model.save_pretrained(folder / kind, max_shard_size="200KB" if kind == "llama3" else "1GB")
        tokenizer = tokenizer_of(kind)
        tokenizer.save(str(folder / kind / "tokenizer.json"))
        if kind == "llama":
            write_gguf(model, tokenizer, folder / "llama.gguf")


def as_bytes(text):
    return torch.tensor(list(text.encode()), dtype=torch.uint8)


def answer(name, path):
    tokenizer = tokenizers.Tokenizer.from_file(
        transformers.utils.cached_file(name, "tokenizer.json")
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    found = {}
    for i, text in enumerate([*TEXTS, LICENCE]):
        found[f"text.{i}"] = as_bytes(text)
        found[f"ids.{i}"] = torch.tensor(tokenizer.encode(text).ids, dtype=torch.int64)
    if "Instruct" in name:
        prompt = transformers.AutoTokenizer.from_pretrained(name).apply_chat_template(
            CHAT, add_generation_prompt=True
        )
        found["chat"] = torch.tensor(prompt["input_ids"])
    for i, prompt in enumerate(PROMPTS):
        ids = torch.tensor([tokenizer.encode(prompt).ids])
        found[f"prompt.{i}"] = as_bytes(prompt)
        settings = transformers.GenerationConfig(
            max_new_tokens=50, do_sample=False, eos_token_id=-1, pad_token_id=0
        )
        all_ids = model.generate(
            ids, attention_mask=torch.ones_like(ids), generation_config=settings
        )
        found[f"greedy.{i}"] = all_ids[0, ids.size(1) :].clone()

    words = tokenizer.encode(" ".join(LICENCE.split())).ids
    found["batches"] = batches = torch.tensor(words[: 10 * 2 * 33]).view(10, 2, 33)
    found["logits"] = model(batches[0]).logits.detach()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = model(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    save_file({**found, "losses": torch.stack(losses)}, path)


def answer_resnet(name, path):
    import timm

    torch.manual_seed(0)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    images = torch.nn.functional.interpolate(torch.randn(4, 3, 28, 28), size=224, mode="bilinear")
    found = {"images": images, "logits": model(images).detach()}
    optimizer = torch.optim.SGD(model.double().train().parameters(), lr=1e-3, momentum=0.9)
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images.double()), torch.arange(4))
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    save_file({**found, "losses": torch.stack(losses)}, path)


def main(command, folder, *names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = Path(folder)
    if command == "small":
        make_small(folder)
        names = [str(folder / name) for name in names]
    for name in names:
        record = answer_resnet if command == "resnet" else answer
        record(name, folder / f"{Path(name).name}.safetensors")


if __name__ == "__main__":
    main(*sys.argv[1:])
