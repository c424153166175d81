"""A tiny random checkpoint of each family, with its real processor and a tokenizer trained on the spot."""

import numpy as np
import torch
import transformers as tf
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CORPUS = "Please describe this image in detail. Is there a cat or a dog? Yes No yes no. The red bus is on the street."
TEMPLATE = (
    "{% for m in messages %}<turn>{{ m.role }}\n{% for part in m.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %}{{ part.text }}{% endif %}{% endfor %}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
WINDOW = 12
LONG_AFTER = 550  # where Phi-4 changes its rotary frequencies
VISION = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SQUARE = {"height": 32, "width": 32}


def photo(seed, size=(48, 40)):
    blocks = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size)


def tokenizer(*more, **named):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = ["<pad>", "<s>", "<end>", "<turn>", *more, *named.values()]
    trainer = trainers.BpeTrainer(
        vocab_size=360,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([CORPUS, "Yes", "No", "yes", "no", "user", "assistant"], trainer)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="<end>", pad_token="<pad>", extra_special_tokens=named
    )


def text(words, model_type, **more):
    return {
        "model_type": model_type,
        "vocab_size": len(words),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 4096,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        **more,
    }


def template(image):
    return TEMPLATE.replace("IMAGE", image)


def idefics3(name="Idefics3", **parts):
    words = tokenizer("<fake_token_around_image>", "<global-img>", "<end_of_utterance>", image_token="<image>")
    images = getattr(tf, f"{name}ImageProcessor")(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = getattr(tf, f"{name}Processor")(
        image_processor=images, tokenizer=words, image_seq_len=4, chat_template=template("<image>"), **parts
    )
    config = getattr(tf, f"{name}Config")(
        vision_config={**VISION, "image_size": 32, "patch_size": 8},
        text_config=text(words, "llama"),
        image_token_id=words.image_token_id,
        pad_token_id=0,
    )
    return config, processor


def smolvlm():
    return idefics3("SmolVLM", video_processor=tf.SmolVLMVideoProcessor())


def llava(name="Llava", decoder="llama", images=None, text_options=None, **options):
    words = tokenizer(image_token="<image>")
    processor = getattr(tf, "LlavaNextProcessor" if images else "LlavaProcessor")(
        image_processor=images or tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
        tokenizer=words,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template("<image>\n"),
    )
    config = getattr(tf, f"{name}Config")(
        vision_config={**VISION, "model_type": "clip_vision_model", "image_size": 32, "patch_size": 8},
        text_config=text(words, decoder, **text_options or {}),
        image_token_index=words.image_token_id,
        **options,
    )
    return config, processor


def llava_next():
    grids = [[32, 64], [64, 32], [64, 64]]
    images = tf.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE, image_grid_pinpoints=grids)
    return llava("LlavaNext", "mistral", images, {"sliding_window": WINDOW}, image_grid_pinpoints=grids)


def vipllava():
    """No family names it, so it takes the common path."""
    return llava("VipLlava", vision_feature_layers=[-1, -2])


def instructblip():
    words = tokenizer()
    processor = tf.InstructBlipProcessor(tf.BlipImageProcessor(size=SQUARE), words, tokenizer(), num_query_tokens=4)
    config = tf.InstructBlipConfig(
        vision_config={**VISION, "image_size": 32, "patch_size": 8},
        qformer_config={**VISION, "vocab_size": len(words), "encoder_hidden_size": 16},
        text_config=text(words, "llama"),
        num_query_tokens=4,
        image_token_index=words.convert_tokens_to_ids("<image>"),
    )
    return config, processor


def _qwen(name, video, vision, decoder, **text_options):
    words = tokenizer("<|vision_start|>", "<|vision_end|>", image_token="<|image_pad|>", video_token="<|video_pad|>")
    images = tf.Qwen2VLImageProcessor(patch_size=4, size={"shortest_edge": 256, "longest_edge": 1600})
    processor = getattr(tf, f"{name}Processor")(
        images, words, video, chat_template=template("<|vision_start|><|image_pad|><|vision_end|>")
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    config = getattr(tf, f"{name}Config")(
        vision_config={"depth": 2, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "patch_size": 4}
        | {"out_hidden_size": 32, **vision},
        text_config=text(words, decoder, rope_parameters=rope, **text_options),
        image_token_id=words.image_token_id,
        video_token_id=words.video_token_id,
        vision_start_token_id=words.convert_tokens_to_ids("<|vision_start|>"),
    )
    return config, processor


def qwen2_5_vl():
    vision = {"window_size": 16, "fullatt_block_indexes": [1]}
    sliding = {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 2}
    return _qwen("Qwen2_5_VL", tf.Qwen2VLVideoProcessor(), vision, "qwen2_5_vl_text", **sliding)


def qwen3_vl():
    vision = {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16}
    return _qwen("Qwen3VL", tf.Qwen3VLVideoProcessor(), vision, "qwen3_vl_text")


def internvl():
    words = tokenizer(start_image_token="<img>", end_image_token="</img>", context_image_token="<c>", video_token="<v>")
    images = tf.GotOcr2ImageProcessor(size=SQUARE, max_patches=4)
    processor = tf.InternVLProcessor(images, words, tf.InternVLVideoProcessor(), 4, chat_template=template("<c>\n"))
    config = tf.InternVLConfig(
        vision_config={**VISION, "image_size": [32, 32], "patch_size": [8, 8]},
        text_config=text(words, "qwen2"),
        image_token_id=words.context_image_token_id,
    )
    return config, processor


def gemma3():
    words = tokenizer(boi_token="<boi>", eoi_token="<eoi>", image_token="<soft>")
    processor = tf.Gemma3Processor(tf.Gemma3ImageProcessor(size=SQUARE), words, template("<boi>"), image_seq_length=16)
    kinds = ["sliding_attention", "full_attention"] * 2
    config = tf.Gemma3Config(
        vision_config={**VISION, "image_size": 32, "patch_size": 8},
        text_config=text(words, "gemma3_text", sliding_window=WINDOW, layer_types=kinds, query_pre_attn_scalar=4),
        mm_tokens_per_image=16,
        image_token_index=words.image_token_id,
        boi_token_index=words.boi_token_id,
        eoi_token_index=words.eoi_token_id,
        tie_word_embeddings=False,
    )
    return config, processor


def phi4_multimodal():
    words = tokenizer(image_token="<|image|>", audio_token="<|audio|>")
    images = tf.Phi4MultimodalImageProcessor(dynamic_hd=4)  # its token count holds for 448 pixels only
    audio = tf.Phi4MultimodalFeatureExtractor()
    words.chat_template = template("<|image|>")
    processor = tf.Phi4MultimodalProcessor(images, audio, words)
    rope = {"rope_type": "longrope", "rope_theta": 100.0, "short_factor": [1.0] * 3, "long_factor": [2.0, 3.0, 5.0]}
    sizes = text(words, "", sliding_window=400, original_max_position_embeddings=LONG_AFTER)
    del sizes["model_type"]
    config = tf.Phi4MultimodalConfig(
        vision_config={**VISION, "image_size": 448, "crop_size": 448, "patch_size": 14}
        | {"image_token_id": words.image_token_id},
        audio_config={"hidden_size": 16, "intermediate_size": 16, "num_blocks": 1, "num_attention_heads": 2}
        | {"ext_pw_out_channel": 16, "depthwise_separable_out_channel": 16, "nemo_conv_channels": 16}
        | {"audio_token_id": words.audio_token_id},
        rope_parameters=rope | {"partial_rotary_factor": 0.75, "original_max_position_embeddings": LONG_AFTER},
        **sizes,
    )
    return config, processor


FAMILIES = {
    make.__name__: make
    for make in (
        *(idefics3, smolvlm, llava, llava_next, instructblip, qwen2_5_vl, qwen3_vl),
        *(internvl, gemma3, phi4_multimodal, vipllava),
    )
}


def randomise(model):
    """Weights large enough that positions, masks and the image all change the text."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():
            noise = torch.randn(weight.shape, generator=generator)
            weight.copy_(noise * 1.5 * weight[0].numel() ** -0.5 if weight.ndim > 1 else weight + 0.1 * noise)
    return model.eval()


def save_family(name, folder):
    config, processor = FAMILIES[name]()
    auto = tf.AutoModelForCausalLM if name == "phi4_multimodal" else tf.AutoModelForImageTextToText
    torch.manual_seed(0)
    model = randomise(auto.from_config(config))
    with torch.no_grad():
        head = model.get_output_embeddings().weight
        head *= 2
        head[list(processor.tokenizer.added_tokens_decoder)] = 0  # it writes neither placeholders nor an early end
    model.generation_config = tf.GenerationConfig(eos_token_id=2, pad_token_id=0, bos_token_id=1)
    if name == "qwen2_5_vl":
        model.generation_config.repetition_penalty = 1.05  # as in the real checkpoints
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def save_scorer(kind, folder):
    """`kind` is "Siglip" or "CLIP"."""
    words = tokenizer()
    words.backend_tokenizer.post_processor = processors.TemplateProcessing("$A <turn>", special_tokens=[("<turn>", 3)])
    text_config = {**VISION, "vocab_size": len(words), "max_position_embeddings": 40}
    config = getattr(tf, f"{kind}Config")(
        text_config=text_config | {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 3},
        vision_config={**VISION, "image_size": 32, "patch_size": 8},
    )
    torch.manual_seed(0)
    randomise(tf.AutoModel.from_config(config)).save_pretrained(folder)
    sizes = {"size": SQUARE} if kind == "Siglip" else {"size": {"shortest_edge": 32}, "crop_size": SQUARE}
    getattr(tf, f"{kind}Processor")(getattr(tf, f"{kind}ImageProcessor")(**sizes), words).save_pretrained(folder)
    return str(folder)


def save_detector(kind, folder):
    """`kind` is "OwlViT" or "Owlv2"."""
    words = tokenizer()
    text_config = {**VISION, "vocab_size": len(words), "max_position_embeddings": 40}
    config = getattr(tf, f"{kind}Config")(
        text_config=text_config | {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
        vision_config={**VISION, "image_size": 32, "patch_size": 8},
        projection_dim=VISION["hidden_size"],
    )
    torch.manual_seed(0)
    randomise(tf.AutoModelForZeroShotObjectDetection.from_config(config)).save_pretrained(folder)
    getattr(tf, f"{kind}Processor")(getattr(tf, f"{kind}ImageProcessor")(size=SQUARE), words).save_pretrained(folder)
    return str(folder)
