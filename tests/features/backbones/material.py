"""Small models with random weights, saved as a user's folder would hold them."""

import json

import transformers as hf

TINY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}


def save_model(kind, folder):
    if kind == "hubert":
        shape = {"conv_dim": (8, 8), "conv_stride": (20, 16), "conv_kernel": (40, 16), "num_conv_pos_embeddings": 16}
        model = hf.HubertModel(hf.HubertConfig(**TINY, **shape))
        preprocessor = hf.Wav2Vec2FeatureExtractor(sampling_rate=24_000)
    elif kind == "ast":
        model = hf.ASTModel(hf.ASTConfig(**TINY, max_length=100, num_mel_bins=32))
        preprocessor = hf.ASTFeatureExtractor(max_length=100, num_mel_bins=32)
    elif kind == "whisper":
        sizes = {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
        config = hf.WhisperConfig(d_model=16, encoder_layers=3, decoder_layers=1, max_source_positions=100, **sizes)
        model, preprocessor = hf.WhisperModel(config), hf.WhisperFeatureExtractor(chunk_length=2)
    else:
        audio = {"patch_embeds_hidden_size": 4, "hidden_size": 32, "depths": [1] * 4, "num_attention_heads": [1] * 4}
        model = hf.ClapModel(hf.ClapConfig(text_config=TINY | {"vocab_size": 8}, audio_config=audio, projection_dim=4))
        preprocessor = hf.ClapFeatureExtractor(truncation="rand_trunc")
    model.save_pretrained(folder)
    preprocessor.save_pretrained(folder)
    return str(folder)


def add_own_code(folder, witness):
    """Turn a saved HuBERT into a model that needs its own Python file, which makes the file `witness` when it runs."""
    (folder / "own.py").write_text(
        f"import transformers\nopen({str(witness)!r}, 'w').close()\n"
        "class Config(transformers.HubertConfig):\n    model_type = 'own'\n"
        "class Model(transformers.HubertModel):\n    config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
