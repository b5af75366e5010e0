"""The numbers, besides what it has learned, that a model's answers depend on.

A model takes `DEFAULTS` when it is first fitted, and its file keeps them. So a default can be retuned without
touching any stored model.
"""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

_Positive = Annotated[float, Field(gt=0)]
_Unless0 = Annotated[float, Field(ge=0)]  # 0 turns its rule off, as in release 0.1.0
_Share = Annotated[float, Field(gt=0, lt=1)]
_Side = Annotated[int, Field(ge=1, le=256)]


class Constants(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Attention
    narrow: int  # up to this many features, leaves are float64 and have noise of their own
    shared_noise: _Positive  # times the mean variance in a leaf. Well above the true residual classifies best
    shared_volume: _Positive  # of the log-determinant counts under that noise, which shrinks distances alone
    unvaried_noise: _Positive  # of that noise, for a feature that has never varied, so that a change shows
    borrowed_rows: _Positive  # of the pooled variance, that a leaf with its own noise counts
    small_leaf_noise: _Positive  # of a leaf's variance: few rows understate its smallest directions
    label_smoothing: _Positive  # samples of its prototype's mix of labels, that a leaf counts
    floor: _Positive  # the smallest standard deviation that a leaf may have
    step_floor: _Positive  # the same for a table's column, in steps between its values

    # Images and text
    largest_side: _Side  # of the pixels kept; reconstructions of larger images are enlarged from it
    filter_side: _Side  # filters see every image at this size
    edge_variance: _Positive  # of the Gaussian that edge filters are derived from, in square pixels
    ridge_variance: _Positive
    pooling_grid: _Side  # the filters' responses are pooled to this many cells a side
    pooling_width: _Positive  # the standard deviation of a cell's window, in pixels
    pixel_weight: _Positive  # beside the filters' responses
    colour_weight: _Positive
    token_limit: Annotated[int, Field(ge=1, le=2048)]  # of one piece of a text
    piece_limit: Annotated[int, Field(ge=1, le=64)]  # the pieces that are read of it

    # Text among a table's columns, whose embedding has length 1
    field_weight: _Positive  # the length of a number's standard deviation, or of a category
    few_fields: _Positive  # more fields than this share their weight
    excess_weight: _Positive  # of what a number has beyond `faulty`

    # Photos
    tile_limit: Annotated[int, Field(ge=1, le=16)]  # the tiles of a long photo, whose vectors are averaged
    patch_window: Annotated[int, Field(ge=32)]  # about the side, in pixels, of what the network sees at once
    patch_width: Annotated[int, Field(ge=1, le=1024)]  # each layer's features are averaged down to this many
    patch_ridge: _Positive  # of the patches' mean variance, that is added to each before whitening
    patch_context: _Share  # of a patch's heat, that comes from its two hottest neighbours
    photo_parts: Annotated[int, Field(ge=2)]  # of the false-alarm rate: the whole has 1, patches the rest

    # Trained encoders
    code_floor: _Positive  # in place of `floor`
    gap_refills: Annotated[int, Field(ge=0, le=100)]  # round trips that fill in a row's gaps

    # Reconstructions and explanations
    reach: _Positive  # standard deviations from a leaf's mean, along each axis, that a reconstruction may go
    faulty: _Positive  # standard deviations off, past which a feature is set aside to judge the others
    explained_noise: _Positive  # of the shared noise, which is inflated and would excuse every feature
    least_pixel_spread: _Positive  # below it, nobody would see a difference
    deviant: _Unless0  # standard deviations off, from which a novel sample's field is listed
    deviant_if_familiar: _Unless0

    # Alarms
    tail_rows: Annotated[int, Field(ge=0)]  # that must exceed a threshold for it to be a plain quantile
    tail_share: _Share  # of the distances, that the tail beyond is fitted to
    tail_doubt: _Positive  # the prior's standard deviation around an exponential tail
    freak: _Positive  # times as far out as nearly all the others, a calibration row is left out
    wild: _Unless0  # standard deviations outside every leaf, past which a reading chooses no prototype
    fault_score: _Unless0  # the least novelty of a blank sample, and of a row with a dead or stuck sensor

    # Series
    mode_switch: _Share  # the chance, at each row, that the mode is drawn anew
    long_step: _Positive  # times the usual step between rows, past which no change is measured
    signal_clip: _Positive  # standard deviations that one row can add to a window
    clock_error: _Share  # of a signal's error, that the clock must get below to matter
    wander_tail: _Share  # the quantile at which Student's t is compared with the normal
    least_freedom: _Positive  # its degrees of freedom, for a signal that only drifted
    window_freedom: _Positive  # those that each independent window of a smooth signal adds
    unseen_drift: _Positive  # windows of a steady offset, that a short history is taken to have missed
    least_run: _Positive  # rows past twice the longest run so far, from which a sensor is dead or stuck


DEFAULTS = Constants(
    narrow=32,
    shared_noise=2.5,
    shared_volume=0.25,
    unvaried_noise=0.01,
    borrowed_rows=2,
    small_leaf_noise=0.03,
    label_smoothing=1,
    floor=1e-3,
    step_floor=0.2,
    largest_side=32,
    filter_side=28,
    edge_variance=0.5,
    ridge_variance=1,
    pooling_grid=7,
    pooling_width=1.7,
    pixel_weight=0.08,
    colour_weight=2,
    token_limit=512,
    piece_limit=8,
    field_weight=0.25,
    few_fields=3,
    excess_weight=0.5,
    tile_limit=8,
    patch_window=336,
    patch_width=384,
    patch_ridge=0.01,
    patch_context=0.5,
    photo_parts=10,
    code_floor=0.05,
    gap_refills=5,
    reach=3,
    faulty=4,
    explained_noise=0.002,
    least_pixel_spread=0.05,
    deviant=3,
    deviant_if_familiar=4,
    tail_rows=12,
    tail_share=0.15,
    tail_doubt=0.2,
    freak=4,
    wild=6,
    fault_score=10,
    mode_switch=0.001,
    long_step=2.5,
    signal_clip=4,
    clock_error=0.7,
    wander_tail=0.999,
    least_freedom=2,
    window_freedom=0.25,
    unseen_drift=0.5,
    least_run=4,
)
