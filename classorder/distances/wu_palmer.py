"""Wu-Palmer distances, in a data set's own taxonomy or in WordNet, for all pairs at once."""

import re
import warnings
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from functools import cache
from graphlib import TopologicalSorter
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..datasets.catalog import builtin_datasets, load_manifest
from ..datasets.manifest import Manifest
from ..errors import InputError, some, suggest
from ..progress import log

Parents = Mapping[str, Sequence[str]]

Hierarchy = tuple[list[str], dict[str, list[str]]]  # each class's node, and each node's parents

_SYNSET_ID = re.compile(r"n\d{8}", re.IGNORECASE)  # n02084071
_SYNSET_NAME = re.compile(r".+\.n\.\d+", re.IGNORECASE)  # dog.n.01


def wu_palmer(nodes: Sequence[str], parents: Parents) -> NDArray[np.float64]:
    """(c, c) distances between nodes (He et al., Eq. 1), with a zero diagonal:

        1 - 2 D / ((D + L_i) + (D + L_j))

    D is the depth of the pair's lowest common ancestor, a root's being 1, and L is the number of
    edges from a node to it. Nodes without a common ancestor are at distance 1.

    Where a node has several parents, this makes the choices of nltk's `wup_similarity`:
    - the lowest ancestor is the one whose *shortest* path from a root is longest; a tie goes to
      one of the two nodes themselves, and then to the first name in alphabetical order;
    - D counts the *longest* path from a root;
    - L may pass through a higher ancestor, if that is shorter.
    nltk prefers only its first argument in a tie. Here either node is preferred, for symmetry.
    """
    shortest, longest = _depths(parents)

    @cache
    def steps_up(node: str) -> dict[str, int]:
        """The fewest edges from `node` to itself and to each of its ancestors."""
        steps, queue = {node: 0}, deque([node])
        while queue:
            child = queue.popleft()
            for parent in parents.get(child, ()):
                if parent not in steps:
                    steps[parent] = steps[child] + 1
                    queue.append(parent)
        return steps

    below: defaultdict[str, list[int]] = defaultdict(list)
    for row, node in enumerate(nodes):
        for ancestor in steps_up(node):
            below[ancestor].append(row)

    def half_lengths(ancestor: str) -> NDArray[np.float64]:
        """(D + L) / 2D for each row below `ancestor`."""
        above, depth = steps_up(ancestor).items(), longest[ancestor]
        paths = (steps_up(nodes[row]) for row in below[ancestor])
        lengths = [min(path[turn] + down for turn, down in above) for path in paths]
        return (depth + np.array(lengths, dtype=np.float64)) / (2 * depth)

    # Each ancestor writes all pairs below it. They go from worst to best, so the best one stays.
    inverse_similarity = np.full((len(nodes), len(nodes)), np.inf)
    ranked = sorted(sorted(below, reverse=True), key=shortest.__getitem__)
    for _, tied in groupby(ranked, key=shortest.__getitem__):
        halves = {ancestor: half_lengths(ancestor) for ancestor in tied}
        for ancestor, half in halves.items():
            inverse_similarity[np.ix_(below[ancestor], below[ancestor])] = half[:, None] + half
        for ancestor, half in halves.items():
            rows = below[ancestor]
            for own in (row for row in rows if nodes[row] == ancestor):
                inverse_similarity[own, rows] = inverse_similarity[rows, own] = 0.5 + half
    distances: NDArray[np.float64] = np.reciprocal(inverse_similarity, out=inverse_similarity)
    np.subtract(1, distances, out=distances)
    np.fill_diagonal(distances, 0)
    return distances


def hierarchy(manifest: Manifest) -> Hierarchy:
    """From the first that the manifest has: hypernyms, WordNet synsets, or superclasses."""
    nodes = [manifest.synsets.get(name, name) for name in manifest.classes]
    if manifest.hypernyms:
        known = set(manifest.hypernyms).union(*manifest.hypernyms.values())
        if missing := [node for node in nodes if node not in known]:
            raise InputError(
                f"{manifest.name}: 'hypernyms' does not mention {some(missing)}."
                f"{suggest(missing[0], known)} Give every class its parent."
            )
        return nodes, manifest.hypernyms
    if manifest.synsets or any(map(_is_synset, nodes)):
        return _from_synsets([node.lower() for node in nodes], manifest.name)
    if manifest.superclasses:
        log.warning(
            "%s has no synsets or taxonomy, so its superclasses are the hierarchy: the distance "
            "is 0.5 within one and 1 between two.",
            manifest.name,
        )
        # Prefixed, because a superclass may have the name of a class.
        parents = {f"class {c}": [f"group {group}"] for c, group in manifest.superclasses.items()}
        return [f"class {name}" for name in manifest.classes], parents
    raise InputError(
        f"{manifest.name}: has no WordNet synsets and no taxonomy, which wu-palmer needs. Give "
        "--dataset a list of synset ids (n02084071), or a manifest with 'synsets' or 'hypernyms'."
    )


def _depths(parents: Parents) -> tuple[defaultdict[str, int], defaultdict[str, int]]:
    """The number of nodes on the shortest and on the longest path from a root to each node."""
    shortest, longest = defaultdict[str, int](lambda: 1), defaultdict[str, int](lambda: 1)
    for node in TopologicalSorter(parents).static_order():  # a Manifest has no cycles
        if above := parents.get(node):
            shortest[node] = 1 + min(shortest[parent] for parent in above)
            longest[node] = 1 + max(longest[parent] for parent in above)
    return shortest, longest


def _is_synset(text: str) -> bool:
    return bool(_SYNSET_ID.fullmatch(text) or _SYNSET_NAME.fullmatch(text))


def _from_synsets(synsets: Sequence[str], source: str) -> Hierarchy:
    """The edges that come with the package cover ImageNet-1k, so its subsets need no WordNet."""
    if malformed := [synset for synset in synsets if not _is_synset(synset)]:
        raise InputError(
            f"{source}: {some(malformed)} is no WordNet noun synset. Write an id such as "
            "n02084071, or a name such as dog.n.01."
        )
    node_of: dict[str, str] = {}
    parents: dict[str, list[str]] = {}
    for manifest in map(load_manifest, builtin_datasets()):
        if manifest.synsets:
            parents |= manifest.hypernyms
            node_of |= {name: node for name, node in manifest.synsets.items() if _is_synset(name)}
    nodes = [node_of.get(synset, synset) for synset in synsets]
    if not (outside := [node for node in nodes if node not in parents]):
        return nodes, parents
    try:
        return _from_wordnet(synsets, source)
    except LookupError as error:
        raise InputError(
            f"{source}: synset {some(outside)} is not in ImageNet-1k, and WordNet is not installed "
            "to look it up. Run 'python -m nltk.downloader wordnet', or set NLTK_DATA."
        ) from error


def _from_wordnet(synsets: Sequence[str], source: str) -> Hierarchy:
    from nltk.corpus import wordnet

    if (version := wordnet.get_version()) != "3.0":
        raise InputError(
            f"nltk found WordNet {version}, but ImageNet's ids are 3.0's. Install 3.0."
        )
    found = [_look_up(wordnet, synset) for synset in synsets]
    if unknown := [text for text, synset in zip(synsets, found, strict=True) if synset is None]:
        raise InputError(
            f"{source}: WordNet 3.0 has no synset {some(unknown)}. Check the spelling."
        )

    parents: dict[str, list[str]] = {}
    waiting = list(found)
    while waiting:
        synset = waiting.pop()
        if synset.name() not in parents:
            above = synset.hypernyms() + synset.instance_hypernyms()
            parents[synset.name()] = [parent.name() for parent in above]
            waiting += above
    return [synset.name() for synset in found], parents


def _look_up(wordnet: Any, synset: str) -> Any:
    from nltk.corpus.reader.wordnet import WordNetError

    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # nltk warns of an unknown id, and gives None
            if _SYNSET_ID.fullmatch(synset):
                return wordnet.synset_from_pos_and_offset("n", int(synset[1:]))
            # nltk would read sense 0 as the last one.
            return wordnet.synset(synset) if int(synset.rpartition(".")[2]) else None
    except WordNetError:
        return None
