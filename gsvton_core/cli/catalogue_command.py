"""The `catalogue` command."""

from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace

from ..catalogue.cluster import open_cluster_executor
from ..catalogue.directory import CatalogueDirectory
from ..catalogue.product_settings import assign_sizes, read_catalogue_products
from ..catalogue.runner import (
    AggregateProgressRuntime,
    create_local_executor,
    run_catalogue,
    summarize_entries,
)
from ..errors import TryOnError
from ..pipeline.subject_preparation import LocatedPerson
from ..runtime import Runtime
from ..storage.output_guard import lock_output
from ..storage.read_scope import ReadScope
from .drape_options import create_size_request
from .outputs import list_input_paths
from .subject_loading import create_try_on_config, load_subject
from .terminal import TerminalRuntime


def run_catalogue_command(arguments: Namespace, runtime: Runtime) -> None:
    size_request = create_size_request(arguments)
    products = read_catalogue_products(arguments.garments, ReadScope(), runtime)
    if arguments.method == "drape":
        products = list(assign_sizes(products, size_request))
    for product in products:
        if product.problem:
            runtime.notify(f"{product.sku}: {product.problem}")
    if all(product.problem for product in products):
        raise TryOnError(
            f"No product of {arguments.garments} can be dressed. Fix the errors above."
        )
    if (
        all(product.caption or product.problem for product in products)
        and arguments.caption is None
    ):
        arguments.caption = ""  # so that no captioner is needed
    products = [
        replace(product, caption=product.caption or arguments.caption or "") for product in products
    ]
    config = replace(
        create_try_on_config(arguments),
        splat_format=arguments.format,
        is_scored=not arguments.no_scores,
    )
    output_directory, aggregate_runtime, input_paths = (
        arguments.out,
        AggregateProgressRuntime(runtime),
        list_input_paths(arguments),
    )

    def check_person(person: LocatedPerson) -> None:
        CatalogueDirectory(
            output_directory, person.views, person.to_upright, input_paths
        ).check_gallery()

    with (
        lock_output(output_directory),
        (
            open_cluster_executor(arguments.ray, config, TerminalRuntime)
            if arguments.ray
            else nullcontext(create_local_executor(config, aggregate_runtime))
        ) as executor,
    ):
        subject, inputs = load_subject(arguments.capture, arguments, runtime, check_person)
        entries = run_catalogue(
            output_directory,
            subject,
            products,
            config,
            executor,
            aggregate_runtime,
            inputs,
            input_paths,
        )
    if any(entry.status == "failed" for entry in entries):
        raise TryOnError(f"{summarize_entries(entries)} See {output_directory / 'index.html'}.")
    print(summarize_entries(entries))
