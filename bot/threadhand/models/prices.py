"""What a reply costs, from the operator's price or the list in genai-prices."""

import re
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from threadhand.models.endpoint import Endpoint
from threadhand.session.messages import Usage
from threadhand.settings.schema import Price

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Only their makers host these models, so the list price holds behind a gateway too. An open model's does not.
HOSTED_ONLY = re.compile(r"gpt-\d|o\d|claude-|gemini-|grok-|deepseek-(chat|reasoner|flash)", re.I)
SEARCH_DOLLARS = 0.01
"""What OpenAI and Anthropic charge for one web search, beside the tokens."""


class Tariff:
    def __init__(self, endpoint: Endpoint, override: Price | None) -> None:
        self._endpoint, self._override = endpoint, override

    @cached_property
    def listing(self) -> "PriceCalculation | None":
        """The first use may load the list, which takes half a second."""
        model, address = self._endpoint.model, self._endpoint.address
        places: list[str | None] = [address] if urlsplit(address).scheme == "https" else []
        if HOSTED_ONLY.match(model):
            places.append(None)
        for place in places:
            import genai_prices

            try:
                return genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_api_url=place)
            except LookupError:
                continue
        return None

    @property
    def is_known(self) -> bool:
        return bool(self._override or self.listing)

    @property
    def context_window(self) -> int | None:
        return self.listing.model.context_window if self.listing else None

    def cost(self, usage: Usage, searches: int) -> float | None:
        """The operator's price comes first, then what the service says that it charged, then the list."""
        # A gateway that does not know a model's price may report 0.
        if usage.cost is not None and not self._override and (usage.cost or not self.listing):
            return usage.cost
        of_tokens = self._cost_of_tokens(usage)
        return None if of_tokens is None else of_tokens + searches * SEARCH_DOLLARS

    def _cost_of_tokens(self, usage: Usage) -> float | None:
        if usage.input_tokens <= 0:
            return None
        cached = min(max(usage.cached_tokens, 0), usage.input_tokens)
        output = max(usage.output_tokens, 0)
        if price := self._override:
            cached_price = price.input if price.cached is None else price.cached
            return ((usage.input_tokens - cached) * price.input + cached * cached_price + output * price.output) / 1e6
        if not self.listing:
            return None
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=output,
            cache_read_tokens=cached,
            cache_write_tokens=min(max(usage.cache_write_tokens, 0), usage.input_tokens - cached),
        )
        return float(self.listing.model.calc_price(counts, self.listing.provider).total_price)
