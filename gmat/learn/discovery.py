"""Finds the clusters among unlabelled rows: encode, overgrow leaves, then join them across no valley."""

from functools import partial

import torch
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from torch import Tensor

from gmat.encoders import neighbours
from gmat.encoders.principal import components
from gmat.features import Space
from gmat.learn import copula, growth
from gmat.learn.classes import latent_classes
from gmat.learn.consensus import consensus
from gmat.learn.copies import stock_rows, twins
from gmat.learn.linking import link
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import ENCODED, SINGLE, SMALLEST, UNENCODED, Level
from gmat.mixture.gaussians import sufficient_statistics
from gmat.mixture.leaves import NARROW
from gmat.records import Array, Candidate, Cycle
from gmat.run import Run

MOST_ROWS = 30_000  # the neighbour search is quadratic, so callers pass a sample of at most this many
LEAVES = 200
DIRECT = 8  # up to this many features are never encoded
ENCODED_ROWS = 500  # with fewer, Gaussians do better on narrow rows than their neighbours do
DEEP = Level(depth=0.2, nats=6)  # of the clusters that overrule the neighbour encoding
THIN = 3  # axes
FEW = 25  # rows per dimension, below which the leaves share a covariance
BLUR = 0.21  # of the neighbour encoding, which clumps at every scale: smaller clumps aren't clusters
SHARP = 10_000  # rows, beyond which it clumps more sharply and needs more blur

SMALL_TABLE = 1000  # rows, below which a table's clusters get a closer look
LUMPY, UNEVEN = 4, 1  # standard errors of lumpiness: for a closer look, and for a cut through the whole
GROUP = 16  # rows in a group that it starts from
NEARLY_ALL = 0.9  # of the rows in one cluster, for it to be cut on trial
FLAT = 0.93  # of the variance in two axes
LENIENT = Level(depth=0.5, nats=1)


def nmi(label: Tensor, groups: Tensor) -> float | None:
    """Normalised mutual information with the labels that aren't -1, if they are enough and differ."""
    known = label >= 0
    if known.sum() < SMALLEST or len(label[known].unique()) < 2:
        return None
    return float(normalized_mutual_info_score(label[known].cpu().numpy(), groups[known].cpu().numpy()))


def latent(rows: Rows, run: Run, *, plain: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The rows in their principal axes; in the narrow space that leaves grow in; and there, blurred."""
    x = rows.dithered(run)
    if plain:
        z = components(x, NARROW if x.shape[1] <= NARROW else NARROW // 2, run)
        return z, z, z
    principal = components(x, neighbours.COMPONENTS, run)
    encoded = neighbours.encode(principal, run)
    blur = BLUR * max(1, len(x) / SHARP) ** 0.4 / run.settings.granularity**0.5
    blurred = encoded + blur * run.normal(*encoded.shape, like=encoded)
    clean, blurred = components(torch.cat([encoded, blurred]), NARROW, run).chunk(2)
    return principal, clean, blurred


def discover(space: Space, rows: Rows, run: Run, *, plain: bool = False, steady: bool = False) -> Tensor:
    """Each row's cluster, from 0. `steady` seeks a `consensus`.

    They are sought in the fixed features, since a network's smooth map leaves shallow valleys between close
    kinds. `plain` takes the rows as they are, and skips the neighbour encoding too.
    """
    rows, most = rows if plain else rows.encoded(space.fixed), run.settings.max_prototypes
    stock = stock_rows(rows, run)[: most if len(rows) <= most else most // 2]
    groups = torch.zeros_like(rows.label)
    others = torch.ones_like(rows.fair).index_fill_(0, stock, False)
    rest, room = rows[others] if len(stock) else rows, most - len(stock)
    search, earlier = partial(_clusters, rest, run, room, plain), len(run.cycles)
    groups[others] = found = consensus(search, len(rest), room, run) if steady else search()
    if run.cycles[earlier:] and (count := int(found.max()) + 1) != run.cycles[-1].count:
        loss = run.cycles[-1].loss
        run.tick(1, Cycle(stage="merge", count=count, loss=loss, nmi=nmi(rest.label, found), candidates=[]))
    groups[stock] = groups.max() + 1 + torch.arange(len(stock), device=run.device)
    return groups.unique(return_inverse=True)[1]


def _clusters(rows: Rows, run: Run, most: int, plain: bool) -> Tensor:
    if len(rows) < 2 * SMALLEST or most < 2 or (rows.x == rows.x[0]).all():
        return torch.zeros_like(rows.label)
    found = _by_valleys(rows, run, most, plain)
    if not rows.is_table or rows.x.shape[1] > copula.MOST_FEATURES:
        return found
    groups = found
    with run.part(1, 1), run.unreported():
        if (found.bincount() >= SMALLEST).sum() < 2 and (classes := latent_classes(rows, run, most)).any():
            groups = classes
        elif len(rows) < SMALL_TABLE and _is_several(rows, run):
            groups = _looked_closer(rows, found, run, most)
        if (whole := groups == groups.mode().values).sum() > max(NEARLY_ALL * len(rows), 3 * SMALLEST):
            groups = _with_pieces(groups, whole, _from_above(rows[whole], run, most - int(groups.max())))
    return groups


def _is_several(rows: Rows, run: Run) -> bool:
    """Whether the rows are too lumpy for one cluster. A curved line or sheet is lumpy too, and is one."""
    return not _is_thin(rows.x, run) and copula.lumpiness(rows, run) > LUMPY


def _looked_closer(rows: Rows, found: Tensor, run: Run, most: int) -> Tensor:
    """Each cluster is clustered again by itself, and so is each piece that it falls into."""
    groups, doubted = found, list(positions(found).values())
    while doubted and (room := most - int(groups.max())) > 1:
        if len(at := doubted.pop()) >= 3 * SMALLEST:
            pieces = _without_tails(rows.x[at], _from_small_groups(rows[at], run, room))
            groups = _with_pieces(groups, at, pieces)
            doubted += [at[piece] for piece in positions(pieces).values() if pieces.any()]
    return groups


def _from_small_groups(rows: Rows, run: Run, most: int) -> Tensor:
    """Few rows can't pay for the splits that would reach their clusters, so those are joined from below.

    They seldom prove a valley either, so less proof will do if as a whole they are several clusters.
    """
    level = LENIENT if _is_several(rows, run) else SINGLE
    z = latent(rows, run, plain=True)[0]
    return _joined(z, fcluster(ward(z.cpu().numpy()), len(z) // GROUP, "maxclust"), level, most, run)


def _from_above(rows: Rows, run: Run, most: int) -> Tensor:
    """Leaves that straddle a shallow valley join its two sides. A cut through the whole has none."""
    z, pieces = components(rows.dithered(run), DIRECT, run).double(), torch.zeros_like(rows.label)
    is_flat = z[:, :2].square().sum() > FLAT * z.square().sum()  # a line or a sheet has chance gaps
    if is_flat or copula.lumpiness(rows, run) < UNEVEN:
        return pieces
    for count in (2, 3):
        start = KMeans(count, n_init=3, random_state=run.settings.seed).fit_predict(z.cpu().numpy())
        if (pieces := _without_tails(rows.x, _joined(z, start, UNENCODED, most, run))).any():
            break
    return pieces


def _joined(z: Tensor, start: Array, level: Level, most: int, run: Run) -> Tensor:
    """Each row's cluster, from groups that are fitted with one covariance and linked across no valley."""
    weights = torch.nn.functional.one_hot(torch.from_numpy(start).long()).to(z.device, torch.float64)
    weights = growth.fit_tied_em(weights, z).weights
    return link(z, weights, level, most, run)[0][weights.argmax(1)]


def _with_pieces(groups: Tensor, at: Tensor, pieces: Tensor) -> Tensor:
    """The first piece keeps its group's number, and the others take new ones."""
    return groups.index_put((at,), (groups.max() + pieces).where(pieces > 0, groups[at]))


def _without_tails(x: Tensor, pieces: Tensor) -> Tensor:
    """A small piece that is no tighter than the whole is its tail. Its rows go to their nearest others."""
    kept = torch.ones_like(pieces, dtype=torch.bool)
    for at in positions(pieces).values():
        kept[at] = len(at) >= SMALLEST and (len(at) > len(x) / 4 or bool(x[at].var(0).sum() < x.var(0).sum()))
    if not kept.any():
        return torch.zeros_like(pieces)
    return pieces[kept][torch.cdist(x, x[kept]).argmin(1)].unique(return_inverse=True)[1]


def _by_valleys(rows: Rows, run: Run, most: int, plain: bool) -> Tensor:
    encoder, width = run.settings.encoder, rows.x.shape[1]
    if plain or encoder == "identity" or (encoder != "neighbours" and width <= DIRECT):
        return _discover(rows, run, most, plain=True)
    # Rounded rows that coincide would be each other's only neighbours.
    twin = twins(rows.x, run)
    one = twin.new_zeros(int(twin.max()) + 1).index_copy_(0, twin, torch.arange(len(rows), device=run.device))
    if len(one) < (ENCODED_ROWS if encoder != "neighbours" and width <= NARROW else 2 * SMALLEST):
        return _discover(rows, run, most, plain=True)
    if encoder == "neighbours":
        return _discover(rows[one], run, most, plain=False)[twin]
    return _better_of_both(rows[one], run, most)[twin]


def _better_of_both(rows: Rows, run: Run, most: int) -> Tensor:
    """Neighbours part clusters that curl round each other, but blur those that differ in few directions.

    They also tear a line or a sheet at its chance gaps. So the rows are taken as they are if a quick look at
    deep valleys finds more clusters there, or only thin ones.
    """
    with run.part(0, 0.15), run.unreported():
        direct = _discover(rows, run, most, plain=True, level=DEEP, budget=LEAVES // 4)
    thin = direct.any() and all(_is_thin(rows.x[at], run) for at in positions(direct).values())
    start = len(run.cycles)
    with run.part(0.15, 0.95):
        found = _discover(rows, run, most, plain=bool(thin))
    if thin or (found.bincount() >= SMALLEST).sum() >= (direct.bincount() >= SMALLEST).sum():
        return found
    del run.cycles[start:]
    with run.part(0.95, 1):
        return _discover(rows, run, most, plain=True)


def _is_thin(x: Tensor, run: Run) -> bool:
    """Whether the rows spread along a few axes, with only even noise beyond those."""
    variances = components(x, NARROW // 2, run).square().mean(0)
    axes, rest = variances.sum().square() / variances.square().sum().clamp_min(1e-12), variances[THIN:]
    return bool(axes < THIN + 0.5 and (rest <= 3 * rest.median()).all())


def _discover(
    rows: Rows, run: Run, most: int, *, plain: bool, level: Level = SINGLE, budget: int = LEAVES
) -> Tensor:
    with run.part(0, 0.55, "finding neighbours"):
        principal, z, blurred = latent(rows, run, plain=plain)

    def observe(candidates: list[Candidate], loss: float, leaf: Tensor) -> None:
        count = len(leaf.unique())
        run.tick(
            cycle=Cycle(
                stage="grow", count=count, loss=loss, nmi=nmi(rows.label, leaf), candidates=candidates
            )
        )

    few = plain and z.shape[1] > 2 and len(z) < FEW * z.shape[1]
    while True:
        with run.part(0.55, 0.9, "growing by splitting"):
            grown = growth.grow(blurred, run, most=budget, smallest=SMALLEST, trials=2, observe=observe)
            grown = growth.fit_tied_em(grown.weights, z) if few else grown
        with run.part(0.9, 1, "joining leaves into prototypes"):
            clusters, candidates = link(blurred, grown.weights, level if plain else ENCODED, most, run)
        # With nearly as many clusters as leaves, the budget may have been what stopped them.
        if clusters.max() < 0.6 * budget or budget >= 2 * most or len(grown.mixture) < 0.9 * budget:
            break
        budget = min(3 * budget, 2 * most)
    if not plain:  # the encoding tears an even sheet of rows into clumps
        weights = grown.weights @ torch.nn.functional.one_hot(clusters).to(grown.weights)
        with run.part(1, 1):
            groups, again = link(principal, weights, UNENCODED, most, run, clusters.bincount())
        candidates += [c.model_copy(update={"reason": f"before the encoding, {c.reason}"}) for c in again]
        clusters = groups[clusters]
    leaf = grown.mixture.e_step(sufficient_statistics(z))[0].argmax(1)
    groups = clusters[leaf].unique(return_inverse=True)[1]
    if few:
        start = torch.nn.functional.one_hot(groups).double()
        groups = growth.fit_tied_em(start, z).weights.argmax(1).unique(return_inverse=True)[1]
    count = int(groups.max()) + 1
    run.tick(
        1,
        Cycle(
            stage="merge", count=count, loss=grown.loss, nmi=nmi(rows.label, groups), candidates=candidates
        ),
    )
    return groups
