"""Interprets and validates the corrections that a product list gives for each product."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import TryOnError
from ..garment.garment_types import FABRICS, GARMENT_TYPES
from ..garment.product_photo import GarmentHints
from ..garment.settings import CUT_SETTINGS
from ..garment.size_choice import SizeChoice, SizeRequest
from ..io.products.product_list import Product, read_products
from ..runtime import Runtime
from ..storage.read_scope import ReadScope

_NUMBER_TRANSLATION = str.maketrans(",\N{MINUS SIGN}", ".-")  # as spreadsheets localise numbers


def read_catalogue_products(path: Path, scope: ReadScope, runtime: Runtime) -> list[Product]:
    """Return `read_products`, with a `problem` for each product that has an invalid correction."""
    return [
        replace(product, problem=product.problem or _find_problem(product))
        for product in read_products(path, scope, runtime)
    ]


def assign_sizes(products: Iterable[Product], request: SizeRequest) -> Iterator[Product]:
    """Yield each of `products` in each size of `request`. Its own chart takes precedence."""
    for product in products:
        chart = product.size_chart or request.chart
        try:
            choices = [] if product.problem else replace(request, chart=chart).list_choices()
        except TryOnError as error:
            yield replace(product, problem=str(error))
            continue
        if not choices:
            yield product
        for choice in choices:
            yield replace(
                product, size_chart=chart, size_name=choice.name, is_in_size_run=request.is_size_run
            )


def _find_problem(product: Product) -> str:
    try:
        get_garment_hints(product).validate()
        get_cut_values(product)
    except TryOnError as error:
        return str(error)
    return ""


def _fold_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def get_garment_hints(product: Product) -> GarmentHints:
    """Return the hints of `product`. Its type may differ in case, spaces and hyphens."""
    names = {_fold_name(name): name for name in ("auto", *GARMENT_TYPES)} | {"": "auto"}
    text = product.corrections.type
    if (type_name := names.get(_fold_name(text))) is None:
        raise TryOnError(
            f"'{text[:40]}' is no garment type. Write one of {', '.join(GARMENT_TYPES)}, or leave "
            "it empty."
        )
    return GarmentHints(product.category, type_name, product.corrections.points, product.caption)


def get_cut_values(product: Product) -> dict[str, Any]:
    """Return the fields of `Style` that `product` overrides: `CUT_SETTINGS`, fabric and size."""
    values: dict[str, Any] = {}
    if product.size_name:
        values["size"] = SizeChoice(product.size_name, product.size_chart)
    # Shops use a column of this name for the fibre content, so other text is not an error.
    for fabric in "auto", *FABRICS:
        if _fold_name(fabric) == _fold_name(product.corrections.fabric):
            values["fabric"] = fabric
    for setting in CUT_SETTINGS:
        if not (text := getattr(product.corrections, setting.name)):
            continue
        assert setting.bounds
        minimum, maximum = setting.bounds
        try:
            values[setting.name] = float(
                unicodedata.normalize("NFKC", text).translate(_NUMBER_TRANSLATION)
            )
        except ValueError:
            values[setting.name] = float("nan")
        if not minimum <= values[setting.name] <= maximum:
            raise TryOnError(
                f"'{text[:40]}' is no {setting.name}. Write a number from {minimum} to {maximum}, "
                "or leave it empty."
            )
    return values
