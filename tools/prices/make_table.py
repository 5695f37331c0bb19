"""Writes runpen's built-in table of prices from Pydantic's catalogue, genai-prices.

Run it with `./dev prices`. The catalogue comes with its package, so nothing is fetched here.
`crates/cost/src/table.rs` reads the table, and describes its columns.
"""

import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path

from genai_prices import types
from genai_prices.data import providers

# The catalogue's name for each provider that is taken, and runpen's.
PROVIDERS = {
    "anthropic": "anthropic",
    "aws": "amazon-bedrock",
    "azure": "azure",
    "cerebras": "cerebras",
    "cohere": "cohere",
    "deepseek": "deepseek",
    "fireworks": "fireworks-ai",
    "github-copilot": "github-copilot",
    "google": "google",
    "groq": "groq",
    "minimax": "minimax",
    "mistral": "mistral",
    "moonshotai": "moonshotai",
    "openai": "openai",
    "openrouter": "openrouter",
    "together": "togetherai",
    "x-ai": "xai",
    "zai": "zai",
}
RATES = ["input", "output", "cache_read", "cache_write", "cache_write_1h"]
COLUMNS = ["provider", "names", "when", "service_tier", "above", *RATES]
NOTHING = "-"

Constraint = types.StartDateConstraint | types.TimeOfDateConstraint | None
Row = list[str]


def literals(clause: types.MatchLogic) -> Iterator[str]:
    """The texts that a rule for a model's names looks for."""
    match clause:
        case types.ClauseOr(or_=clauses) | types.ClauseAnd(and_=clauses):
            for inner in clauses:
                yield from literals(inner)
        case (
            types.ClauseEquals(equals=text)
            | types.ClauseStartsWith(starts_with=text)
            | types.ClauseEndsWith(ends_with=text)
            | types.ClauseContains(contains=text)
        ):
            yield text


def names_of(provider: types.Provider, model: types.ModelInfo) -> list[str]:
    """The whole names of a model. A rule for the start of a name would give a later model this price."""
    candidates = {name.lower().rstrip("-@:") for name in [model.id, *literals(model.match)]}
    return sorted(
        name for name in candidates if " " not in name and provider.find_model(name) is model
    )


def rate_text(price: Decimal | types.TieredPrices | None, above: int) -> str:
    if isinstance(price, types.TieredPrices):
        passed = [tier.price for tier in price.tiers if tier.start <= above]
        price = [price.base, *passed][-1]
    return NOTHING if price is None else f"{price.normalize():f}"


def tier_rows(prices: types.ModelPrice) -> list[Row]:
    """The columns from `above` on, for each length of prompt that has prices of its own."""
    rates = [getattr(prices, f"{name}_mtok") for name in RATES]
    tiered = [rate for rate in rates if isinstance(rate, types.TieredPrices)]
    starts = {0, *(tier.start for rate in tiered for tier in rate.tiers)}
    return [[str(start), *(rate_text(rate, start) for rate in rates)] for start in sorted(starts)]


def when_text(constraint: Constraint) -> str:
    if isinstance(constraint, types.TimeOfDateConstraint):
        return f"{constraint.start_time:%H:%M}..{constraint.end_time:%H:%M}"
    return NOTHING if constraint is None else constraint.start_date.isoformat()


def service_tier_rows(model: types.ModelInfo, constraints: list[Constraint]) -> Iterator[Row]:
    """The rows for answers that say that they were faster, or slower, than usual."""
    variants = model.price_variants or []
    contexts = {
        (key, tier)
        for variant in variants
        for key, tier in variant.when.items()
        if key in ("service_tier", "speed") and tier != "default"
    }
    changes = [*constraints, *(variant.constraint for variant in variants)]
    days = {change.start_date for change in changes if isinstance(change, types.StartDateConstraint)}
    for key, tier in sorted(contexts):
        previous: list[Row] = []
        for day in [None, *sorted(days)]:
            moment = datetime.combine(day or date(2000, 1, 1), time(), UTC)
            rows = tier_rows(model.get_prices(moment, {key: tier}))
            is_listed = bool(previous) or rows != tier_rows(model.get_prices(moment))
            if is_listed and rows != previous:
                yield from ([day.isoformat() if day else NOTHING, tier, *row] for row in rows)
                previous = rows


def model_rows(model: types.ModelInfo) -> list[Row]:
    """The columns from `when` on. There are none unless the model is always paid for by the token."""
    periods = model.prices
    if isinstance(periods, types.ModelPrice):
        if model.id.endswith(":free") and periods == types.ModelPrice():
            periods = types.ModelPrice(input_mtok=Decimal(0), output_mtok=Decimal(0))
        periods = [types.ConditionalPrice(prices=periods)]
    rows = [
        [when_text(period.constraint), NOTHING, *row]
        for period in periods
        for row in tier_rows(period.prices)
    ]
    rows += service_tier_rows(model, [period.constraint for period in periods])
    has_token_prices = all(NOTHING not in row[3:5] for row in rows)
    return rows if has_token_prices else []


def heading() -> list[str]:
    package = distribution("genai-prices")
    licence = package.read_text("licenses/LICENSE") or ""
    if "MIT License" not in licence:
        sys.exit("error: the catalogue is no longer under the MIT licence; check that it may be used")
    return [
        f"date: {datetime.now(UTC).date()}",
        "Dollars for a million tokens. Do not edit this file: `./dev prices` makes it.",
        f"It is derived from genai-prices {package.version} (https://github.com/pydantic/genai-prices):",
        "",
        *licence.splitlines(),
        "",
        "\t".join(COLUMNS),
    ]


def main() -> None:
    lines = [f"# {line}".rstrip() for line in heading()]
    by_id = {provider.id: provider for provider in providers}
    for catalogue_id, name in PROVIDERS.items():
        provider = by_id[catalogue_id]
        for model in provider.models:
            if names := " ".join(names_of(provider, model)):
                lines += ("\t".join([name, names, *row]) for row in model_rows(model))
    Path(sys.argv[1]).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
