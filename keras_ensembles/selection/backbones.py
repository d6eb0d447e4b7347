"""Decides which backbones a run keeps, and whether their probes use the class names.

Labels cost more than seconds do, so a run starts from the most accurate set. A backbone is left
out only where cross-validation shows that it adds nothing.
"""

import dataclasses
from collections.abc import Mapping

from keras_ensembles.config.blocks import ClassNames
from keras_ensembles.config.plan import Decision, Plan, is_open, value_of
from keras_ensembles.encoders.backbones.class_names import class_name_embeddings
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import PATCHES
from keras_ensembles.encoders.backbones.loading import (
    FAST_BACKBONES,
    large_backbone,
    named_checkpoint,
    planned_backbones,
)
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.planning.draft import Draft
from keras_ensembles.selection.backbone_dropping import within_max_size, without_useless_backbones
from keras_ensembles.selection.backbone_trials import BackboneTrials
from keras_ensembles.selection.patches import PatchChoice, try_patches, with_patches

_log = get_logger(__name__)

_USUAL_LOSS_RATIO = 0.8  # The large backbone usually leaves this share of the others' loss.


def choose_backbones(draft: Draft) -> Draft:
    """Loads the backbones, makes the plan's open decisions about them, and encodes the images."""
    if not (
        draft.plan.backbones
        and isinstance(images := draft.preprocessor.encoders[0], BackboneEncoder)
    ):
        return draft
    trials, plan = BackboneTrials(draft), draft.plan
    sizes = value_of(plan.backbones) or planned_backbones(draft.settings)
    choice: PatchChoice | None
    if plan.patches and plan.patches.value:
        choice = with_patches(trials, images, sizes, plan.patches)
    else:
        encoder = images.with_backbones(
            trials.load(k, x, images.shape[:2]) for k, x in sizes.items()
        )
        choice = try_patches(trials, encoder) if is_open(plan.patches) else None
        if choice and choice.patches.value:
            _log.info(choice.patches.reason)
    if choice:
        encoder = choice.encoder
        plan = plan.with_decisions(patches=choice.patches, resolution=choice.resolution)
        if choice.resolution:
            _log.info(
                "Defects are looked for at %s. %s", choice.resolution, choice.resolution.reason
            )
    encoder = _with_class_names(trials, encoder, plan)
    if is_open(plan.backbones):
        encoder, reasons = _best_backbones(trials, encoder, plan)
        _log.info(reason := " ".join(reasons) or "Cross-validation gives no reason to drop any.")
        plan = plan.with_decisions(backbones=Decision(_sizes(encoder), reason))
    elif draft.settings.preset == "fast":
        _log.info("--preset=best takes several times as long, and usually makes fewer mistakes.")
    return _encoded(trials, encoder, _with_consequences(plan, encoder))


def _best_backbones(
    trials: BackboneTrials, encoder: BackboneEncoder, plan: Plan
) -> tuple[BackboneEncoder, list[str]]:
    """Returns the encoder with the backbones that are worth their cost, and the reasons."""
    settings, reasons = trials.draft.settings, list[str]()
    large = large_backbone(settings)
    if large and all(x.name != large.name for x in encoder.backbones):
        losses = trials.losses(encoder)
        if any(PATCHES in x.record for x in encoder.backbones):
            reasons.append(f"{large.name} is not tried, since it adds little to patch members.")
        elif trials.comparison.loses_nothing(losses, _USUAL_LOSS_RATIO * losses):
            reasons.append(f"{large.name} is not tried, since the others make hardly a mistake.")
        else:
            try:
                added = trials.load(large.name, large.size, encoder.shape[:2])
            except InputError as error:  # The run is still useful on a machine without a network.
                _log.warning("The run goes without its most accurate backbone. %s", error)
                reasons.append(f"{large.name} is left out, since it could not be downloaded.")
            else:
                encoder = encoder.with_backbones([*encoder.backbones, added])
                encoder = _with_class_names(trials, encoder, plan)
    required = [
        x
        for x in encoder.backbones
        if PATCHES in x.record or (settings.use_names and x.name in encoder.class_names)
    ]
    if settings.max_bytes:
        encoder, reason = within_max_size(
            trials, encoder, required if settings.patches or settings.use_names else []
        )
        reasons.append(reason)
    if not settings.backbone:
        kept = without_useless_backbones(trials, encoder, required)
        fast = encoder.with_backbones(x for x in encoder.backbones if x.name in FAST_BACKBONES)
        if large and large.name in _sizes(kept) and fast.backbones:
            slow, quick = (trials.comparison.mean(trials.losses(x)) for x in (kept, fast))
            reasons.append(
                "--preset=fast would be several times as quick, with about "
                f"{quick / slow:.1f} times the cross-validated loss."
            )
        dropped = (x.name for x in encoder.backbones if x not in kept.backbones)
        encoder, reasons = (
            kept,
            reasons + [f"{x} adds nothing here, and is left out." for x in dropped],
        )
    return encoder, reasons


def _with_class_names(
    trials: BackboneTrials, encoder: BackboneEncoder, plan: Plan
) -> BackboneEncoder:
    """Embeds the class names with the first backbone that can, unless the plan rules them out."""
    if not plan.use_names or plan.use_names.value is False or encoder.class_names:
        return encoder
    names, settings = trials.draft.target.names, trials.draft.settings
    for backbone in encoder.backbones:
        if (checkpoint := named_checkpoint(backbone.name, settings)).backbone.has_text_encoder:
            try:
                embedded = ClassNames(names, class_name_embeddings(checkpoint, names))
            except InputError as error:  # New names need a download, even where the weights are.
                if not is_open(plan.use_names):
                    raise
                _log.warning("The run goes without the class names. %s", error)
                return encoder
            return dataclasses.replace(encoder, class_names={backbone.name: embedded})
    return encoder


def _with_consequences(plan: Plan, encoder: BackboneEncoder) -> Plan:
    """Makes the decisions that follow from the chosen backbones."""
    if is_open(plan.use_names):
        uses_names = any(block.class_names for block in encoder.blocks)
        reason = "A backbone reads them." if uses_names else "No backbone has read them."
        plan = plan.with_decisions(use_names=Decision(uses_names, reason))
    if value_of(plan.patches) and all(PATCHES not in x.record for x in encoder.backbones):
        plan = plan.with_decisions(
            patches=Decision(False, "They do not fit within --max_size."), resolution=None
        )
    return plan


def _encoded(trials: BackboneTrials, encoder: BackboneEncoder, plan: Plan) -> Draft:
    draft, rows = trials.draft, trials.rows_at(encoder.shape)
    dataset = draft.dataset.map_splits(lambda split: split.with_image_shape(encoder.shape))
    schema = dataclasses.replace(dataset.schema, shape=encoder.shape)
    return dataclasses.replace(
        draft,
        plan=plan,
        dataset=dataclasses.replace(dataset, schema=schema),
        rows=rows,
        preprocessor=Preprocessor((encoder,)),
        features=trials.all_features(encoder) | encoder.pixels(rows),
    )


def _sizes(encoder: BackboneEncoder) -> Mapping[str, int]:
    return {backbone.name: backbone.record["side"] for backbone in encoder.backbones}
