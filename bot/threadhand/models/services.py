"""The services that Threadhand knows by name."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from threadhand.settings.schema import Provider


@dataclass(frozen=True)
class Service:
    name: str
    provider: Provider
    base_url: str
    """Empty if the operator must give the address."""
    key_variable: str = ""
    """Empty if the service needs no key, or has no usual variable for one."""
    model_prefixes: tuple[str, ...] = ()
    origins: str = ""
    """A pattern for all its addresses, if it has one for each region or customer."""

    def variable(self, suffix: str) -> str:
        """Such as OPENAI_BASE_URL for `BASE_URL`."""
        return self.key_variable.replace("API_KEY", suffix)

    def is_at(self, url: str) -> bool:
        if self.origins:
            return bool(re.fullmatch(self.origins, origin(url)))
        return bool(self.base_url) and origin(self.base_url) == origin(url)


OPENAI = Service("OpenAI", "openai", "https://api.openai.com/v1", "OPENAI_API_KEY", ("gpt-", "o1", "o3", "o4"))
ANTHROPIC = Service("Anthropic", "anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", ("claude-",))
OPENROUTER = Service("OpenRouter", "openai-compatible", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY")
AZURE = Service(
    "Azure OpenAI",
    "openai",
    "",
    "AZURE_OPENAI_API_KEY",
    OPENAI.model_prefixes,
    r"https://[a-z0-9-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
)
AZURE_ADDRESS = "https://RESOURCE.openai.azure.com"
AZURE_VARIABLE = "AZURE_OPENAI_ENDPOINT"
ANY_URL = Service("Another server", "openai-compatible", "")
SERVICES = (
    OPENAI,
    ANTHROPIC,
    Service("DeepSeek", "openai-compatible", "https://api.deepseek.com", "DEEPSEEK_API_KEY", ("deepseek-",)),
    OPENROUTER,
    Service(
        "Gemini",
        "openai-compatible",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        ("gemini-",),
    ),
    AZURE,
    Service("Groq", "openai-compatible", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    Service(
        "Mistral",
        "openai-compatible",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        ("mistral-", "magistral-", "devstral-", "codestral-"),
    ),
    Service("xAI", "openai-compatible", "https://api.x.ai/v1", "XAI_API_KEY", ("grok-",)),
    Service(
        "DashScope",
        "openai-compatible",
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        ("qwen-", "qwen2", "qwen3", "qwq-"),
        r"https://((cn-hongkong\.)?dashscope(-intl|-us)?|[a-z0-9-]+\.[a-z0-9-]+\.maas)\.aliyuncs\.com",
    ),
    Service("Ollama", "openai-compatible", "http://localhost:11434/v1"),
    ANY_URL,
)


def origin(url: str) -> str:
    address = urlsplit(url)
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}".lower()


def service_at(url: str) -> Service:
    return next((service for service in SERVICES if service.is_at(url)), ANY_URL)
