"""Makes one model of an ensemble's members, which may differ in their columns, categories and widths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from watchybench.errors import InputError
from watchybench.importers.assembly import MAX_LEAF_VALUES, assemble, within
from watchybench.importers.bisection import least
from watchybench.importers.networks import chain
from watchybench.importers.rewriting import Cells, Rewriter, trees_of
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.blend import Blend, signature_of_sums
from watchybench.model.evaluate import codes
from watchybench.model.forest import LEAF, Forest
from watchybench.model.input_rules import InputRules, Width
from watchybench.model.layers import Pick
from watchybench.model.narrowing import cuts, float32_thresholds
from watchybench.model.network import Network
from watchybench.model.signature import Feature, Signature
from watchybench.model.trained import Model, Trained


@dataclass(frozen=True)
class Member:
    trained: Trained
    places: list[int]
    """The ensemble's feature that each of its own is."""
    shares: Doubles
    """Its margins by the ensemble's sums: what each of the first adds to each of the second."""

    @property
    def features(self) -> list[tuple[int, Feature]]:
        return list(zip(self.places, self.trained.model.signature.features, strict=True))


def joined(signature: Signature, members: Sequence[Member], blend: Blend | None = None) -> Trained:
    """The features of `signature` need only have their names."""
    signature = replace(
        signature, features=_features(signature, members), own_input_rules=_input_rules(members)
    )
    wide = _joined(signature, members, blend)
    witnesses = [(one.trained.fitted_width, one) for one in members if one.trained.fitted_width]
    if not wide.model.compares_doubles:
        return wide

    def fitted_width(rows: Rows | None) -> Width | None:
        found = (ask(None if rows is None else _own_rows(one, signature, rows)) for ask, one in witnesses)
        return next(filter(None, found), None)

    narrow = [replace(member, trained=member.trained.for_float32()) for member in members]
    in_float32 = _joined(signature, narrow, blend)
    return replace(wide, in_float32=in_float32, fitted_width=fitted_width if witnesses else None)


def _input_rules(members: Sequence[Member]) -> InputRules:
    rules = [member.trained.model.signature.input_rules for member in members]
    groups = {
        tuple(member.places[place] for place in group)
        for member, own in zip(members, rules, strict=True)
        for group in own.width_groups
    }
    return InputRules(
        rounds_integers=all(own.rounds_integers for own in rules),
        absent=rules[0].absent if len({own.absent for own in rules}) == 1 else "refused",
        reads_codes=all(own.reads_codes for own in rules),
        follows_width=any(own.follows_width for own in rules),
        width_groups=tuple(sorted(groups)),
    )


def _features(signature: Signature, members: Sequence[Member]) -> tuple[Feature, ...]:
    """A feature has all the members' categories. It has a missing band only if they agree on one."""
    versions: list[dict[Feature, None]] = [{} for _ in signature.features]
    tested: list[set[tuple[bool, str]]] = [set() for _ in signature.features]
    for member in members:
        for place, feature in member.features:
            versions[place][replace(feature, name=signature.features[place].name)] = None
        if isinstance(forest := member.trained.model, Forest):
            by_set = _by_set(forest)
            for own in forest.used_features.tolist():
                rounding = forest.signature.features[own].rounding
                tested[member.places[own]].add((own in by_set, rounding if own in by_set else ""))
    features = []
    for place, (bare, own_versions) in enumerate(zip(signature.features, versions, strict=True)):
        read = [one for one in own_versions if one.categories != ()] or list(own_versions) or [bare]
        listed = [one for one in read if one.categories is not None]
        if len(read) == 1 and len(tested[place]) < 2:
            features.append(read[0])
        elif not listed:
            features.append(bare)
        elif len(listed) == len(read) and len({one.fingerprint for one in read}) == 1:
            values = tuple(dict.fromkeys(value for one in read for value in one.categories or ()))
            unseen = any(one.tells_unseen for one in read)
            joined = replace(read[0], categories=values, missing_band=None, tells_unseen=unseen)
            features.append(replace(joined, is_imputed=all(one.is_imputed for one in read)))
        else:
            raise InputError(
                f"The ensemble's members read {repr(bare.name) if bare.name else f'column {place + 1}'} in "
                "different ways, some as a category. Compile each member, and combine their answers yourself."
            )
    return tuple(features)


def _by_set(forest: Forest) -> set[int]:
    return set(forest.feature[list(forest.category_sets)].tolist())


def _own_values(own: Feature, shared: Feature, values: Rows) -> Rows:
    """Returns a feature's values with the ensemble's category codes made the member's."""
    if own.categories is None or own.categories == shared.categories:
        return values
    code_of = {value: code for code, value in enumerate(own.categories)}
    unseen = len(code_of) if own.tells_unseen else np.nan
    table = np.array([*(code_of.get(value, unseen) for value in shared.categories or ()), unseen])
    found = table[np.minimum(codes(shared, values.astype(float)), len(table) - 1)]
    return np.where(np.isnan(values), np.nan, found).astype(values.dtype)


def _own_rows(member: Member, signature: Signature, rows: Rows) -> Rows:
    shared = signature.features
    return np.column_stack(
        [_own_values(own, shared[place], rows[:, place]) for place, own in member.features]
    )


def _over(member: Member, signature: Signature, doubles: bool) -> Forest:
    """Returns the member's forest with tests of the ensemble's features."""
    forest, features = member.trained.forest, member.features
    shared = replace(forest.signature, features=signature.features)
    alike = all(replace(own, name=shared.features[i].name) == shared.features[i] for i, own in features)
    has_categories = forest.category_sets or any(own.categories for _, own in features)
    if alike and forest.compares_doubles == doubles and not has_categories:
        places = np.append(member.places, LEAF)
        return replace(forest, signature=shared, feature=places[forest.feature].astype(np.int32))
    rewriter, all_cuts, by_set = Rewriter(forest), cuts(forest), _by_set(forest)
    for index in forest.used_features.tolist():
        place, own = features[index]
        feature = shared.features[place]
        sets = [codes for node, codes in forest.category_sets.items() if forest.feature[node] == index]
        known = np.unique([code for members in sets for code in members]).astype(float)
        if is_category := feature.categories is not None or (index in by_set and feature.rounding == "exact"):
            known = np.arange(len(feature.categories), dtype=float) if feature.categories else known
            starts = np.append(known, [known.max(initial=-1) + 1, np.nan])
            values = _own_values(own, feature, starts)
        else:
            edges = np.add.outer(known, [-1.0, 0.0, 1.0]).ravel()
            points = np.union1d(all_cuts[index], [edges, np.nextafter(edges, np.inf)])
            starts = values = np.concatenate([[-np.inf], points[points > -np.inf], [np.nan]])
            if not forest.compares_doubles:
                starts = _least_doubles(starts) if doubles else starts
                values = float32_thresholds(values).astype(float)
        if own.missing_band and not feature.missing_band:
            values = np.where(
                (values >= own.missing_band[0]) & (values <= own.missing_band[1]), np.nan, values
            )
        rewriter.add(Cells(place, starts, {index: values.astype(float)}, is_category))
    return rewriter.forest(shared, doubles)


def _least_doubles(thresholds: Doubles) -> Doubles:
    """Returns the least double that still reaches each threshold when it is rounded to float32."""
    found = least(lambda values: values.astype(np.float32) >= thresholds, len(thresholds), np.float64)
    return np.where(np.isnan(thresholds), np.nan, found)


def _forest(signature: Signature, members: Sequence[Member]) -> Forest:
    doubles = any(member.trained.model.compares_doubles for member in members)
    widths = [(member.shares != 0).any(axis=0).sum() for member in members if member.trained.forest.width > 1]
    width = signature.outputs if max(widths, default=1) > 1 else 1
    within(width * sum(member.trained.forest.nodes for member in members), MAX_LEAF_VALUES, "leaf values")
    trees, base = [], np.zeros(signature.outputs)
    for member in members:
        forest = _over(member, signature, doubles)
        base += forest.base @ member.shares
        for tree in trees_of(forest):
            shares = member.shares[tree.output : tree.output + forest.width]
            first = 0 if width > 1 else int((shares != 0).any(axis=0).argmax())
            trees.append(replace(tree, value=tree.value @ shares[:, first : first + width], output=first))
    return assemble(signature, trees, base, compares_doubles=doubles)


def _network(signature: Signature, members: Sequence[Member]) -> Network:
    """A network's margins are the mean of its chains', so each member's chain gives its share of them all."""
    networks = [one.trained.model for one in members if isinstance(one.trained.model, Network)]
    if any(own.categories != signature.features[i].categories for one in members for i, own in one.features):
        raise InputError(
            "The ensemble's linear models or networks learnt different categories. Give their encoders "
            "the same ones, with categories=, and fit it again."
        )
    inputs, count = len(signature.features), sum(len(network.chains) for network in networks)
    centre, spread = np.zeros(inputs), np.ones(inputs)
    chains = []
    for member, network in zip(members, networks, strict=True):
        centre[member.places], spread[member.places] = network.centre, network.spread
        first, last = Pick(inputs, np.array(member.places)), member.shares * count / len(network.chains)
        chains += [
            chain.assemble(signature, [first, *own, chain.dense(last)]).chains[0] for own in network.chains
        ]
    return Network(signature, tuple(chains), centre, spread)


def _joined(signature: Signature, members: Sequence[Member], blend: Blend | None) -> Trained:
    of_sums = signature_of_sums(signature, blend) if blend else signature
    kinds = {type(member.trained.model) for member in members}
    if len(kinds) > 1:
        raise InputError(
            "The ensemble has both forests and linear models or networks. Compile each member, and combine "
            "their answers yourself."
        )
    sums: Model = _forest(of_sums, members) if Forest in kinds else _network(of_sums, members)
    judges = [(one.trained.oracle, one) for one in members if one.trained.oracle]

    def ask(rows: Rows) -> Doubles:
        found = np.sum([judge(_own_rows(one, signature, rows)) @ one.shares for judge, one in judges], axis=0)
        return blend(found) if blend else np.asarray(found)

    return Trained(
        replace(sums, signature=signature, blend=blend),
        ask if len(judges) == len(members) else None,
        any(member.trained.sums_in_float32 for member in members),
    )
