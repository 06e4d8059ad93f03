"""Each paper config at full size, lowered for 8 TPUs or GPUs from shapes alone."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, AxisType

import eninst_jax as en
from benchmarks.paper_jobs import paper_job
from eninst_jax.records import Category
from eninst_jax.training.config import SHIPPED
from eninst_jax.training.sharding import AXIS, by_example

PAPER_CONFIGS = sorted(path.stem for path in SHIPPED.glob("*.py") if not path.stem.startswith(("compact", "smoke")))
MESH = AbstractMesh((8,), (AXIS,), (AxisType.Auto,))


def export(function, *arguments):
    exported = jax.export.export(function, platforms=("tpu", "cuda"))(*arguments)
    calls = set(re.findall(r"custom_call @([\w.]+)", exported.mlir_module()))
    assert exported.nr_devices == 8 and not [call for call in calls if "callback" in call.lower()]
    return exported


def with_one_class(model):
    architecture = model.architecture

    def supports(variables):
        canvas = jnp.zeros((1, architecture.size, architecture.size, 3), jnp.uint8)
        summaries = architecture.summarize(
            variables, architecture.extract(variables["backbone"], canvas), canvas[..., 0]
        )
        return jax.tree.map(lambda leaf: leaf[None], architecture.condense(variables, summaries))

    variables = model.variables | {"supports": jax.eval_shape(supports, model.variables)}
    return model.replace(variables=variables, classes=(Category(1, "thing"),))


@pytest.mark.slow
@pytest.mark.parametrize("config", PAPER_CONFIGS)
def test_the_train_step_and_apply_lower_for_accelerators(config):
    paper = paper_job(config)
    pod = {"precision": "bfloat16", "parameters": "sharded"} if PAPER_CONFIGS.index(config) % 2 else {}
    step, arguments = paper.step_and_arguments(MESH, scaled_batch_size=8, **pod)
    export(step, *arguments)

    model = jax.eval_shape(paper.job.finish, *paper.weights)
    if model.task == "semantic" and model.architecture.comparison:
        if model.architecture.true_objectness or not model.architecture.stores_supports:
            return  # These two controls need labels or support photos beside the query, so they run only episodes.
        model = with_one_class(model)
    images = jax.ShapeDtypeStruct((8, 800, 1333, 3), jnp.uint8, sharding=by_example(MESH))
    shapes = {out.shape for out in export(jax.jit(en.apply), model, images).out_avals}
    assert shapes & {(8, 100, 800, 1333), (8, 800, 1333, 2)}
