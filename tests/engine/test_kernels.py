"""Each shortcut against the textbook product, at sizes that tiny models never reach."""

import copy
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import veridical
from tests import tiny
from tests.oracle import in_row
from veridical.engine.stored import Stored
from veridical.models import attention
from veridical.models.hardware import cpu_multiplies_bfloat16
from veridical.models.packed import Projection, worth_packing


def randoms(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


@pytest.mark.parametrize("slots", [[3], [0, 1, 2], [1, 2, 4], [0, 7], [2, 2, 5], [1] * 6])
@pytest.mark.parametrize("heads", [2, 6, 14])
def test_products_with_the_cache_and_their_gradients(slots, heads):
    decoder = SimpleNamespace(device=torch.device("cpu"), heads=heads, kv_heads=2)
    store, query, probe = randoms((8, 4, 96, 16), (len(slots), heads, 16), (len(slots), heads, 16))
    key, value = store[slots, :, :64].repeat_interleave(heads // 2, dim=1).chunk(2, dim=1)
    stored = Stored(slots, 64, decoder)

    ours = stored.mixed(store, stored.scores(store, query.requires_grad_()).softmax(-1))
    textbook = scaled_dot_product_attention(query[:, :, None], key, value, scale=1)[:, :, 0]

    torch.testing.assert_close(ours, textbook, atol=1e-4, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(x, query, probe) for x in (ours, textbook)), atol=1e-4, rtol=0)


def test_layers_may_differ_in_capacity_after_memory_ran_out():
    decoder = SimpleNamespace(device=torch.device("cpu"), heads=4, kv_heads=2)
    old, query = randoms((3, 4, 64, 16), (3, 4, 16))
    moved, stored = torch.nn.functional.pad(old, (0, 0, 0, 32)), Stored([0, 1, 2], 64, decoder)
    torch.testing.assert_close(*(stored.mixed(store, stored.scores(store, query)) for store in (moved, old)))


def test_keys_with_a_large_bias_keep_their_scores_apart(load_stock, monkeypatch):
    model, processor = load_stock("qwen2_5_vl")
    model = copy.deepcopy(model).bfloat16()
    for attending in (layer.self_attn for layer in model.get_decoder().layers):
        for projection in (attending.q_proj, attending.k_proj):
            projection.bias.data.view(-1, attending.head_dim)[:, -1] = 64  # where positions rotate least

    def logits(fused):
        monkeypatch.setattr("veridical.engine.stored._FUSED_KEYS_ON_CPU", 10**9 * fused)
        monkeypatch.setattr("veridical.engine.attention._SCORES_BY_PRODUCTS", range(0 if fused else 10**9))
        vlm = veridical.wrap(model, processor)
        return vlm.scheduler.run(in_row(vlm, tiny.photo(0), "A cat?", lambda row: row.weigh())).logits

    assert torch.cosine_similarity(logits(fused=True), logits(fused=False), dim=0) > 0.998


@pytest.mark.skipif(not cpu_multiplies_bfloat16(), reason="needs a CPU with bfloat16 arithmetic")
@pytest.mark.parametrize("offset", [-200, -60, -30, 0, 24, 32, 40, 200])
def test_a_towers_attention_holds_however_high_or_low_its_scores(offset, monkeypatch):
    monkeypatch.setattr(attention, "fused_kernel_is_slow", lambda _: True)
    query, key, value = (x.bfloat16() for x in randoms(*[(1, 2, 256, 16)] * 3))
    query, key = query.sign(), key.round().clamp(-1, 1)  # whole scores, which bfloat16 holds exactly
    query[..., 0], key[..., 0] = 1, offset

    ours, _ = attention.attend_head_by_head(SimpleNamespace(is_causal=False), query, key, value, None, scaling=1.0)

    textbook = scaled_dot_product_attention(query.float(), key.float(), value.float(), scale=1)
    torch.testing.assert_close(ours.float(), textbook.transpose(1, 2), atol=0.03, rtol=0)


def test_attention_by_products_shares_key_heads():
    query, key, value = randoms((2, 6, 5, 8), (2, 2, 9, 8), (2, 2, 9, 8))
    mask = torch.full((5, 9), -torch.inf).triu(5)
    textbook = scaled_dot_product_attention(query, key, value, mask, scale=0.3, enable_gqa=True)
    torch.testing.assert_close(attention.attend_by_products(query, key, value, mask, 0.3), textbook)


@pytest.mark.parametrize("tokens", [1, 2, 3, 5, 100])
def test_a_packed_projections_way_back(tokens):
    parts = [torch.nn.Linear(16, 24), torch.nn.Linear(16, 8, bias=False)]
    if not worth_packing(parts[0]):
        pytest.skip("needs an x86 CPU")
    x, probe = randoms((tokens, 16), (tokens, 32))
    probe[1::3] = 0
    projections = [Projection(*parts, pack=pack) for pack in (True, False)]

    torch.testing.assert_close(*(torch.autograd.grad(each(x.requires_grad_()), x, probe) for each in projections))
    assert ("packed_transpose" in vars(projections[0])) == (tokens == 100)
