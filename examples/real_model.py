"""Prefills a prompt in one process and decodes it in another, with Hugging Face Transformers.

The two page their caches differently. The tokens must equal those of an undivided run.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import torch
import transformers
from torch import Tensor

import kvhaul

PROMPT = (
    "A language model that is served on many machines reads the prompt on one of them and writes "
    "the answer on another. In between, its cache has to cross the network, page by page, and not "
    "one byte of it may go astray. Explain in two sentences why that is hard."
)
NEW_TOKENS = 24
SLOTS = 256  # Of each side's pool.
KEY = "request-1"


def load(arguments: argparse.Namespace) -> tuple[Any, Tensor]:
    """The model, and the prompt's tokens."""
    model: Any
    if arguments.hybrid:
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(
            "bamba", vocab_size=256, hidden_size=128, intermediate_size=256, num_hidden_layers=6,
            attn_layer_indices=[1, 4], num_attention_heads=4, num_key_value_heads=2,
            mamba_n_heads=8, mamba_d_head=32, mamba_n_groups=2, mamba_d_state=16,
            mamba_chunk_size=32, initializer_range=0.2, eos_token_id=None,
        )  # fmt: skip
        model = transformers.AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
        for name, weights in model.named_parameters():
            if name.endswith("A_log"):
                weights.fill_(-4)  # Otherwise the state would be forgotten within a token or two.
        tokens = list(PROMPT.encode())[:101]
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.model)
        chat = [{"role": "user", "content": PROMPT}]
        tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    return model.to(arguments.device).eval(), torch.tensor([tokens], device=arguments.device)


class PagedCache:
    """An engine's pool, and where the one request lies in it."""

    def __init__(self, model: Any, tokens: int, page_size: int, format: str) -> None:
        self.shape = kvhaul.Model.from_config(model.config.to_json_string())
        self.shape.dtype = kvhaul.DType.FP32
        pages = SLOTS // page_size
        self.layout = kvhaul.Layout.for_model(
            self.shape, page_size=page_size, pages=pages, state_slots=3, format=format
        )
        table = torch.randperm(pages)[: -(-tokens // page_size)]
        state_slot = int(torch.randint(3, ())) if self.shape.recurrent else None
        self.selection = kvhaul.Selection(tokens=tokens, pages=table, state_slot=state_slot)
        positions = torch.arange(tokens)
        self.pages, self.offsets = table[positions // page_size], positions % page_size


def prefill(arguments: argparse.Namespace, parent: Connection) -> None:
    """Keeps its cache as SGLang does, in pages of 16."""
    model, prompt = load(arguments)
    output = model(prompt, use_cache=True)
    cache = output.past_key_values.layers
    paged = PagedCache(model, prompt.shape[1], page_size=16, format="layer-first")

    def scatter(rows: Tensor, places: Tensor | list[int | None], count: int) -> Tensor:
        pool = rows.new_zeros(count, *rows.shape[1:])
        pool[places] = rows
        return pool

    slots = paged.pages * 16 + paged.offsets
    attention = [cache[layer] for layer in paged.shape.attention[0].layers]
    computed = [layer.keys for layer in attention] + [layer.values for layer in attention]
    kv = [scatter(rows[0].transpose(0, 1), slots, SLOTS) for rows in computed]
    mamba = [cache[layer] for group in paged.shape.recurrent for layer in group.layers]
    # Transformers keeps one step of the convolution that it will never read again.
    computed = [layer.conv_states[0][..., 1:] for layer in mamba]
    computed += [layer.recurrent_states[0] for layer in mamba]
    state = [scatter(rows, [paged.selection.state_slot], 3) for rows in computed]

    with kvhaul.Agent() as agent:
        pool = agent.register(paged.layout, kv, state)
        first_token = str(int(output.logits[0, -1].argmax())).encode()
        send = agent.send(KEY, pool, paged.selection, attachment=first_token)
        parent.send(agent.address)
        send.wait()


def decode(arguments: argparse.Namespace, parent: Connection) -> None:
    """Keeps its cache as vLLM does with HND, in pages of 64."""
    model, prompt = load(arguments)
    tokens = prompt.shape[1]
    paged = PagedCache(model, tokens, page_size=64, format="vllm-hnd")
    attention = paged.shape.attention[0]
    kv, conv, ssm = {}, {}, {}
    with torch.device(arguments.device):
        for layer in attention.layers:
            kv[layer] = torch.zeros(2, SLOTS // 64, attention.heads, 64, attention.key_size)
        for mamba in paged.shape.recurrent:
            channels = sum(section.heads * section.head_size for section in mamba.conv)
            for layer in mamba.layers:
                conv[layer] = torch.zeros(3, mamba.conv_steps, channels)
                ssm[layer] = torch.zeros(3, mamba.heads, mamba.rows, mamba.columns)

    with kvhaul.Agent() as agent:
        pool = agent.register(paged.layout, [*kv.values()], [*conv.values(), *ssm.values()])
        receive = agent.receive(agent.connect(parent.recv()), KEY, pool, paged.selection)
        receive.wait()

    cache = transformers.DynamicCache(config=model.config)
    for layer, pages in kv.items():
        keys, values = pages[:, paged.pages, :, paged.offsets].permute(1, 2, 0, 3)
        cache.update(keys[None], values[None], layer)
    for layer in conv:
        steps = conv[layer][paged.selection.state_slot].T[None]
        # Transformers takes the position of the state from the length of what it is given.
        history = torch.nn.functional.pad(steps, (tokens - steps.shape[-1], 0))
        cache.update_conv_state(history, layer, conv_kernel_size=steps.shape[-1] + 1)
        cache.update_recurrent_state(ssm[layer][paged.selection.state_slot][None], layer)
    parent.send((generate(model, cache, int(receive.attachment), tokens), receive.stats))


def undivided(arguments: argparse.Namespace) -> list[int]:
    model, prompt = load(arguments)
    output = model(prompt, use_cache=True)
    first_token = int(output.logits[0, -1].argmax())
    return generate(model, output.past_key_values, first_token, prompt.shape[1])


def generate(model: Any, cache: Any, first_token: int, position: int) -> list[int]:
    tokens = [first_token]
    for step in range(NEW_TOKENS - 1):
        last, where = torch.tensor([[[tokens[-1]]], [[position + step]]], device=model.device)
        logits = model(last, position_ids=where, past_key_values=cache, use_cache=True).logits
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def start(role: Callable[..., None], arguments: argparse.Namespace) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    context.Process(target=role, args=(arguments, theirs), daemon=True).start()
    return ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--hybrid", action="store_true", help="a small Bamba with random weights")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()

    expected = undivided(arguments)
    prefiller, decoder = start(prefill, arguments), start(decode, arguments)
    decoder.send(prefiller.recv())
    tokens, stats = decoder.recv()
    if not arguments.hybrid:
        print(transformers.AutoTokenizer.from_pretrained(arguments.model).decode(tokens))
    same = sum(a == b for a, b in zip(tokens, expected, strict=True))
    print(f"{stats.bytes} bytes moved; {same} of {NEW_TOKENS} tokens equal the undivided run's")
    return 0 if tokens == expected else 1


torch.set_grad_enabled(False)
if __name__ == "__main__":
    sys.exit(main())
