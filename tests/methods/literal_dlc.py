"""DLC exactly as its formulas read: every text scored at every step, through stock transformers."""

import torch
from transformers import AutoModel, AutoProcessor


class LiteralDLC:
    def __init__(self, method, tokenizer, dtype=torch.float32):
        self.method, self.tokenizer = method, tokenizer
        self.model = AutoModel.from_pretrained(method.scorer, dtype=dtype)
        self.processor = AutoProcessor.from_pretrained(method.scorer)

    @torch.no_grad()
    def look_at(self, image):
        pixels = self.processor.image_processor(image, return_tensors="pt").to(self.model.dtype)
        self.image = self.model.get_image_features(**pixels).pooler_output.float()
        self.history = {}

    @torch.no_grad()
    def cosines(self, token_lists):
        texts = self.tokenizer.batch_decode(token_lists, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return self.text_cosines([text.strip() for text in texts])

    def text_cosines(self, texts):
        length = self.model.config.text_config.max_position_embeddings
        tokens = self.processor.tokenizer(texts, padding="max_length", truncation=True, max_length=length)["input_ids"]
        features = self.model.get_text_features(input_ids=torch.tensor(tokens)).pooler_output.float()
        return torch.cosine_similarity(features, self.image)

    def __call__(self, tokens, logits):
        """Call it at each step in turn."""
        method, step = self.method, len(tokens)
        if step < method.warm_up:
            return logits
        top, ids = logits.topk(method.top_k)
        context, alone = tokens[-method.window :], ids[:, None].tolist()
        scores = self.cosines([*alone, *(context + candidate for candidate in alone), context])
        self.history[step] = scores[-1]
        baseline = torch.stack(
            [score for at, score in self.history.items() if step - method.window < at <= step]
        ).mean()
        advantage = (scores[:-1].view(2, -1).mean(0) - baseline) / (1 - baseline)
        strength = method.alpha * (1 - baseline) ** 2 if method.adaptive else method.alpha
        return logits.index_put((ids,), top * torch.exp(top.sign() * strength * advantage.sigmoid()))
