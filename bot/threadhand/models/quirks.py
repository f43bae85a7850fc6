"""How model services differ, as data. To support another service's wording or demand, add it here.

A quirk changes what a back end sends. It is known from the service or the model's name, or learnt from a refusal,
after which the request is sent again.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I | re.S)


def _both(first: str, second: str) -> str:
    return rf"^(?=.*({first}))(?=.*({second}))"


# Quirks that are known beforehand

QUIRKS_OF_SERVICE = {
    "OpenRouter": {"effort as an object"},
    "DeepSeek": {"effort with a thinking switch"},
    "DashScope": {"effort as a budget"},
    "Mistral": {"reply after results", "nine-character ids", "cache key"},
    "OpenAI": {"cache key"},
    "Azure OpenAI": {"cache key"},
    "xAI": {"conversation header"},
}
QUIRKS_OF_MODEL = {
    # Behind a Chat Completions gateway, Claude caches only what the request marks.
    re.compile(r"~?anthropic/", re.I): {"cache marks"},
    # These reason even with no effort set, and show nothing of it unless they are asked to.
    re.compile(r"gpt-[5-9]|o\d|(.*\.)?claude-[a-z]+-[5-9]", re.I): {"reasons unasked"},
    re.compile(r"(.*\.)?claude-(fable|mythos|(opus|sonnet)-(5-[5-9]\b|[6-9]))", re.I): {"remarks as thinking"},
}
THINKING_BUDGETS = {"minimal": 1_024, "low": 2_048, "medium": 8_192, "high": 16_384, "xhigh": 24_576, "max": 31_000}
"""Tokens for each `reasoning_effort`, where a model takes a budget in place of an effort."""

# Quirks that a refusal reveals, for each API. The first that matches is taken.

UNSUPPORTED = r"unsupported|not (permitted|supported|allowed)|unknown|unrecognized|extra_forbidden"
_BAD_ID = r"(tool_calls\[\d+\]\.id|tool_use\.id|call_id|call id)\b.{0,200}(too long|pattern|illegal)"
_NO_CACHE_KEY = ("no cache key", r"prompt_cache_key")
CHAT_QUIRKS = (
    _NO_CACHE_KEY,
    ("demands reasoning", r"reasoning_content.*(passed back|missing)|missing.*reasoning_content"),
    ("demands signatures", r"thought_signature"),
    ("max_completion_tokens", r"max_tokens.*max_completion_tokens.? instead"),
    ("no usage option", _both("stream_options", UNSUPPORTED)),
    ("no cache marks", _both("cache_control", UNSUPPORTED)),
    ("no reasoning", _both(r"\breasoning(_content|_details)?\b", UNSUPPORTED)),
    ("reply after results", r"unexpected role \W*user\W* after role \W*tool"),
    ("alternating roles", r"roles must alternate"),
    ("nine-character ids", r"call id.*length of 9"),
    ("plain ids", _BAD_ID),
)
RESPONSES_QUIRKS = (
    _NO_CACHE_KEY,
    # An organisation that OpenAI has not verified gets no summaries.
    ("no summary", r"reasoning[. ]summar"),
    ("no reasoning", r"encrypted content is not supported"),
    ("plain ids", _BAD_ID),
)
MESSAGES_QUIRKS = (
    ("no summary", r"thinking.{0,20}\bdisplay\b"),
    ("effort as a budget", r"adaptive thinking is not supported|not support the effort parameter"),
    ("plain ids", _BAD_ID),
)

# What an error means

BAD_CALL = _any_of("tool_use_failed", "error parsing tool call")
"""The service threw the model's tool call away: Groq, Ollama."""
PASSING_QUOTA = _any_of("error-code#token-limit", r"(?<!free )allocated quota exceeded")
"""DashScope reports its tokens-a-minute limit with OpenAI's code for an empty account."""
NO_CREDIT = _any_of(
    r"insufficient[_ ](quota|balance|credits)", "credit balance", r"billing_(error|hard_limit)", "arrearage"
)
BAD_KEY = _any_of(
    "authentication_error",
    r"(invalid|incorrect)[_ ]api[_ ]key",
    "API_KEY_INVALID",
    "valid API key",
    "key not valid",
)
RATE_LIMIT = _any_of(r"rate[_ ]limit", "too many requests")
PER_MINUTE = _any_of(r"per[ _-]?min", r"\b[TR]PM\b", PASSING_QUOTA.pattern)
WAIT_UNITS = {"milli": 0.001, "ms": 0.001, "h": 3600, "m": 60, "s": 1}
"""In seconds. A name comes before any that it begins with."""
WAIT_PART = _any_of(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(WAIT_UNITS)})")
STATED_WAIT = _any_of(rf"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:{WAIT_PART.pattern})+)")
"""Gemini's `"retryDelay": "52s"`, Groq's "try again in 1m4.5s", Azure's "retry after 20 seconds"."""
OVER_MINUTE_LIMIT = _any_of(r"request too large.{0,300}tokens per min\w* \(TPM\): limit (\d{3,9})\b")
"""One request is larger than a whole minute's allowance, so no wait helps: OpenAI, Groq."""
OVERFLOW = _any_of(
    "context_length_exceeded",  # OpenAI, Azure
    r"exceeds? (the )?(available )?context",
    "exceed_context_size",  # llama.cpp
    "maximum context length",  # OpenRouter, vLLM, DeepSeek, Mistral
    r"(prompt|input) (is )?too long",  # Anthropic, Ollama, Bedrock
    "request_too_large",
    "context_window_exceeded",
    "input token count",  # Gemini
    "reduce the length",  # Groq
    "range of input length",  # DashScope
    "maximum prompt length",  # xAI
    "too_many_prompt_tokens",  # Perplexity
    "length of all messages is too long",
    "longer than the model's context length",  # Together, SGLang
)
WINDOW = _any_of(
    r'(?:"n_ctx": |(?:context|prompt) length (?:is |\()|tokens > |tokens allowed \(|input length should be \[1, )'
    r"(\d{3,9})\b"
)
UNKNOWN_MODEL = _any_of(
    "model_not_found", r"\bmodel\b.*(not found|not exist)", "valid model", '"model: ', "DeploymentNotFound"
)
CURES = (
    (re.compile(r"v1/responses"), 'This model takes tools only on the Responses API: set provider to "openai".'),
    (re.compile(r"array_above_max_length"), "Offer at most 128 tools, with the tools setting."),
    (re.compile(r"temperature"), "Remove the temperature setting."),
    (
        _any_of(r"effort\b", r"thinking\.type", "enable_thinking", "thinking_budget", "support thinking"),
        "Change or remove reasoning_effort.",
    ),
    (re.compile(r"max_(output_|completion_)?tokens"), "Change max_output_tokens."),
    (re.compile(r"auto-tool-choice"), "Start vLLM with --enable-auto-tool-choice and a --tool-call-parser."),
    (re.compile(r"--jinja"), "Start llama.cpp with --jinja."),
    (re.compile(r"support tool"), "Choose a model that can call tools."),
)
ABOUT_SIGNATURES = _any_of("different conversation", "signature", "encrypted.content", r"thinking.{0,3} block")
NO_IMAGES = _any_of(
    r"(not|n't) support (image input|images|vision|multi-?modal)",
    r"(image input|images|vision) (is|are) not supported",
    "support image input",
    r"not an? (multi-?modal|vision) model",
    "only supported by certain models",
    r"unknown variant .image_url",
    r"content.{0,20}must be a string",
)
TOO_MANY_IMAGES = _any_of(r"^.*?(?:at most|up to|maximum(?: allowed)?(?: of)?) (\d{1,4}) image", "too many images")
ABOUT_IMAGES = _any_of("image", "vision", "multi-?modal", NO_IMAGES.pattern)

# What a reply's text may hold that is no answer

THINK, END_THINK = "<think>", "</think>"
REASONING_TAGS = {
    THINK: END_THINK,  # Qwen, DeepSeek and others, on a server with no reasoning parser
    "<thought>": "</thought>",  # Gemini
    "<thinking>": "</thinking>",  # Nova
    "<reasoning>": "</reasoning>",  # gpt-oss on Bedrock
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
}
CALL_MARKS = (
    "<tool_call>",  # Qwen, Hermes, GLM
    "<|tool_call",  # Kimi, Gemma, Granite
    "<function=",  # Llama, Qwen Coder
    "<function_calls>",
    "<|python_tag|>",
    "[TOOL_CALLS]",  # Mistral
    "<\uff5ctool▁call",  # DeepSeek
    "<\uff5cDSML\uff5c",
)
"""How a tool call starts when the server has failed to parse it."""


def known_quirks(service: str, model: str) -> set[str]:
    of_model = (quirks for name, quirks in QUIRKS_OF_MODEL.items() if name.match(model))
    return set().union(QUIRKS_OF_SERVICE.get(service, ()), *of_model)


def revealed_quirk(signs: tuple[tuple[str, str], ...], refusal: str) -> str | None:
    return next((quirk for quirk, sign in signs if re.search(sign, refusal, re.I | re.S)), None)
