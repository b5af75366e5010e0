"""Each prototype's suggested name: distinct from the others', and kept for as long as it fits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gmat.errors import BackboneError
from gmat.inputs import Samples
from gmat.learn.field_names import FieldNames
from gmat.learn.text_names import TextNames
from gmat.mixture.memory import STRAY
from gmat.mixture.state import Name, State

CHANGE = 1.5  # the factor by which a support must change for a phrase to be reconsidered
WORDED = 0.05  # of a prototype's samples must have its commonest word, or a few would name the blank rest
ENOUGH_TEXTS = 30  # at hand, to reconsider one; or else half of the support


def with_names(known: State, texts: Mapping[int, Sequence[str]] = {}) -> State:
    """Name the prototypes that need it. `texts` has the latest batch's, by prototype."""
    if known.space.fixed.sentences:
        with suppress(BackboneError):  # a merge or a label needs none otherwise, and can do without a name
            return replace(known, names=_phrases(known, texts))
        return replace(known, names={p: name for p, name in known.names.items() if p in known.families})
    if known.space.spec.kind == "table" and len(known.families) > 1:
        return replace(known, names=_fields(known))
    return replace(known, names=_distinct(known, {}, known.families, lambda p: _labels(known, p)))


def group_name(known: State, samples: Samples) -> str | None:
    """For conformed samples that are no prototype's. It is none of the prototypes' names."""
    space = known.space.fixed
    if texts := space.texts(samples):
        names = TextNames(known).of_group(texts)
    else:
        names = FieldNames(known).of_group(samples) if samples.kind == "table" and len(samples) else []
    taken = {name.text for name in known.names.values()}
    return next((name for name in names if name not in taken), None)


def _phrases(known: State, texts: Mapping[int, Sequence[str]]) -> dict[int, Name]:
    namer, memory = TextNames(known), known.memory
    kept = {p: name for p, name in known.names.items() if p in known.families}
    new = known.families.keys() - kept.keys()
    budded = {known.tree.parents[p] for p in new}
    inherited: dict[int, list[str]] = {}
    for retired in sorted(known.names.keys() - kept.keys()):
        if len(heirs := known.tree.current(retired)) == 1:
            inherited.setdefault(heirs[0], []).append(known.names[retired].text)

    def at_hand(prototype: int) -> list[str]:
        remembered = memory.text[(memory.owner == prototype) & (memory.status != STRAY)]
        return list(dict.fromkeys([*filter(None, remembered), *texts.get(prototype, ())]))

    def is_due(prototype: int) -> bool:
        then, now = kept[prototype].support, known.support(prototype)
        if prototype not in budded and (prototype not in texts or then / CHANGE < now < then * CHANGE):
            return False
        return not then or len(at_hand(prototype)) >= min(ENOUGH_TEXTS, now / 2)

    def candidates(prototype: int) -> Iterable[Name]:
        old, support = kept.get(prototype), known.support(prototype)
        if max(known.words.get(prototype, {}).values(), default=0) < WORDED * support:
            return
        present = inherited.get(prototype, []) if old is None else [old.text] * bool(old.support)
        for phrase in namer.of_prototype(prototype, at_hand(prototype), present):
            yield Name(phrase, support)
        if old:
            yield old
        # These stand for no support, so any phrase replaces them.
        yield from (Name(words, 0) for words in namer.keywords(prototype))

    due = new | set(filter(is_due, kept))
    return _distinct(known, {p: kept[p] for p in kept.keys() - due}, due, candidates)


def _fields(known: State) -> dict[int, Name]:
    """A new prototype can make another's "high" untrue, so all are checked whenever one comes or grows."""
    names = known.names
    if names.keys() == known.families.keys() and all(
        name.support / CHANGE < known.support(p) < name.support * CHANGE for p, name in names.items()
    ):
        return dict(names)
    namer = FieldNames(known)

    def candidates(prototype: int) -> Iterable[Name]:
        found = namer.of_prototype(prototype, names[prototype].text if prototype in names else None)
        return [Name(text, known.support(prototype)) for text in found] or _labels(known, prototype)

    return _distinct(known, {}, known.families, candidates)


def _labels(known: State, prototype: int) -> list[Name]:
    return [Name(label, 0) for label, share in known.label_shares[prototype].items() if share > 0.5]


def _distinct(
    known: State, settled: dict[int, Name], due: Iterable[int], candidates: Callable[[int], Iterable[Name]]
) -> dict[int, Name]:
    """Each takes its best free candidate, or its best with its id. Those with a name choose first."""
    names, holders = dict(settled), {name.text: p for p, name in known.names.items() if p in known.families}
    for prototype in sorted(due, key=lambda p: (p not in known.names, -known.support(p), p)):
        best = None
        for name in candidates(prototype):
            if holders.get(name.text, prototype) == prototype:
                break
            best = best or name._replace(text=f"{name.text} #{prototype}")
        else:
            if best is None:
                continue
            name = best
        if prototype in known.names:
            holders.pop(known.names[prototype].text, None)
        names[prototype], holders[name.text] = name, prototype
    return dict(sorted(names.items()))
