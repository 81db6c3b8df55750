"""Downloads a SmolLM2 model and writes it as GGUF: `python convert.py REPOSITORY FILE`.

conda-forge's llama.cpp has no converter, and the project's own needs torch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def tensors(path):
    """safetensors is a JSON header and raw data. bfloat16 is the upper half of a float32."""
    raw = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(raw[:8], "little")
    for name, about in json.loads(raw[8:start].tobytes()).items():
        if name != "__metadata__":
            assert about["dtype"] == "BF16"
            first, last = (start + offset for offset in about["data_offsets"])
            yield name, (raw[first:last].view("<u2").astype("<u4") << 16).view("<f4").reshape(about["shape"])


def convert(repository, target):
    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(repository, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target.with_suffix(".part"), "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {each["content"] for each in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types([gguf.TokenType["CONTROL" if each in special else "NORMAL"] for each in vocabulary])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names, q8 = (
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]),
        gguf.GGMLQuantizationType.Q8_0,
    )
    for name, data in tensors(hf_hub_download(repository, "model.safetensors")):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring pairs, and not halves
            data = data.reshape(count, 2, -1, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        known = names.get_name(name, try_suffixes=[".weight"])
        if data.ndim == 1:
            writer.add_tensor(known, np.array(data))
        else:
            writer.add_tensor(known, gguf.quantize(np.asarray(data), q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    target.with_suffix(".part").rename(target)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
