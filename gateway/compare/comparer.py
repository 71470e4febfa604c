"""Works out each part of a comparison when it is first asked for, together with all that are asked for meanwhile."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from functools import partial
from typing import Any, TypeGuard, TypeVar

from gateway.compare.argocd_rendered import argocd_image_changes, object_changes_of
from gateway.compare.commits import RepoCommit, commit_changes
from gateway.compare.comparison import Comparison, Images, applied_images
from gateway.compare.declared.commits import declaring_commits
from gateway.compare.declared.declarers import Declarers
from gateway.compare.edits import NO_EDITS, EditedCommits, joined
from gateway.compare.files import InputChange, file_changes
from gateway.compare.helm_values import changes_of_one_source, helm_value_changes
from gateway.compare.images import ImageChange, image_changes
from gateway.compare.in_cluster import as_in_cluster
from gateway.compare.inputs import inputs_differ
from gateway.compare.objects import ObjectChange, OwnNamespaces
from gateway.compare.own_files import own_file_commits
from gateway.compare.pairing import PairedInputs, match_sources, pair_inputs
from gateway.compare.rendered import Rendered
from gateway.compare.results import Compared, Doubts, failed
from gateway.compare.settings import destination_changes, rendering_settings, setting_changes
from gateway.errors import GatewayError
from gateway.joins.joins import Joins
from gateway.joins.manifests import ManifestsSource, Renderings
from gateway.model.application import App
from gateway.model.sources import PinnedSource, PinnedSources
from gateway.render.helm.results import reading
from gateway.render.inputs.records import Inputs, joined_reasons
from gateway.render.manifests.records import Manifests
from gateway.render.state import AppState
from gateway.runtime.batches import Batches
from gateway.runtime.yielding import LoopYielder
from gateway.values.diff import ValueChange

T = TypeVar("T")
Batch = list[Comparison]
Step = Callable[[Batch], Coroutine[Any, Any, list[T]]]
RememberedImages = Callable[[Sequence[AppState]], Awaitable[Sequence[tuple[str, ...] | None]]]


class Comparer:
    """Compares states for one caller. It keeps every result, so use one for an operation or a page of background work.

    Calls that are made before the event loop's next turn form one batch, as in `gather(*map(comparer.changed, pairs))`,
    and the number of git processes does not grow with it. A part carries its error, and does not raise it.
    """

    def __init__(
        self,
        joins: Joins,
        batches: Batches,
        remembered_images: RememberedImages | None = None,
        manifests: ManifestsSource | None = None,
    ) -> None:
        """Without `manifests`, as in background work, Argo CD is never asked to render."""
        self._manifests_source = manifests or ManifestsSource(joins, {})
        self._remembered_images = remembered_images
        self._joins, self._git = joins, joins.git
        self._batches = batches
        self._declaring_commits = partial(declaring_commits, Declarers(joins, batches))
        self._comparisons: dict[Hashable, Comparison] = {}

    def comparison_of(self, earlier: AppState, later: AppState) -> Comparison:
        """Return one comparison for all who ask about these two states, so that they share its results."""
        key = tuple(
            (state.app.id, state.app.destination, state.sources, state.is_past, state.knows_nulls)
            for state in (earlier, later)
        )
        return self._comparisons.setdefault(key, Comparison(earlier, later))

    def may_ignore_differences_of(self, app: App) -> bool:
        return self._joins.view.installation_for(app).may_ignore_differences_of(app)

    def require_access(self, comparison: Comparison) -> None:
        """Raise if the caller may see no part of the comparison. Each part that reads git has its own check."""
        for state in (comparison.later, comparison.earlier):
            self._joins.gate.require_if_strict(state)

    def changed(self, comparison: Comparison) -> asyncio.Future[Compared[bool]]:
        """Tell whether the inputs or the settings differ."""
        return self._load(self._changed, comparison)

    def commits(self, comparison: Comparison) -> asyncio.Future[Compared[list[RepoCommit]]]:
        return self._load(self._commits, comparison)

    def removed_commits(self, comparison: Comparison) -> asyncio.Future[Compared[list[RepoCommit]]]:
        return self._load(self._removed_commits, comparison)

    def input_commits(self, comparison: Comparison) -> asyncio.Future[Compared[list[RepoCommit]]]:
        """List those of `commits` that lie between the two revisions, and touch the inputs."""
        return self._load(self._input_commits, comparison)

    def declaring_commits(self, comparison: Comparison) -> asyncio.Future[EditedCommits]:
        """List those of `commits` and `removed_commits` that edited the Application."""
        return self._load(self._declaring_commits, comparison)

    def files(self, comparison: Comparison) -> asyncio.Future[Compared[list[InputChange]]]:
        return self._load(self._files, comparison)

    def values(self, comparison: Comparison) -> asyncio.Future[Compared[list[ValueChange]]]:
        return self._load(self._values, comparison)

    def first_source_values(self, comparison: Comparison) -> asyncio.Future[list[ValueChange] | None]:
        """Compare the first source that Helm renders in each state. Unlike the other parts, it raises its error."""
        return self._batches.load(self._first_source_values, self._first_source_values, comparison)

    def objects(self, comparison: Comparison) -> asyncio.Future[Compared[list[ObjectChange]]]:
        return self._load(self._objects, comparison)

    def images(self, comparison: Comparison) -> asyncio.Future[Compared[list[ImageChange]]]:
        return self._load(self._images, comparison)

    async def removes_workloads(self, comparison: Comparison) -> bool:
        """Tell whether only the earlier state has some object with images. That is far quicker than `objects`."""
        old, new = (side.argocd or side.own for side in await self._load(self._manifests, comparison))
        if not (isinstance(old, Manifests) and isinstance(new, Manifests)):
            return False
        return not {item.key for item in old.packed if item.images} <= {item.key for item in new.packed}

    def settings(self, comparison: Comparison) -> Compared[list[ValueChange]]:
        try:
            self.require_access(comparison)
        except GatewayError as error:
            return failed(error)
        earlier, later = _comparable_sources(comparison)
        changes = setting_changes(earlier, later, self._joins.masker)
        if comparison.moves_app:
            changes += destination_changes(comparison.earlier.app.destination, comparison.later.app.destination)
        return _doubted(comparison, Compared(changes))

    async def inputs(self, comparison: Comparison) -> list[Inputs]:
        """List what the earlier and the later state read. The list is empty if either could not be read."""
        paired = await self._load(self._paired_inputs, comparison)
        return [paired.earlier, paired.later] if isinstance(paired, PairedInputs) else []

    def inputs_of(self, state: AppState) -> asyncio.Future[Inputs]:
        """List what one state reads. Unlike the parts of a comparison, it raises its error."""
        urls = frozenset(pinned.source.repo_url for pinned in state.sources)
        return self._batches.load((self, "inputs", urls), self._joins.inputs, state)

    async def reason(self, comparison: Comparison) -> str | None:
        """Work out every part, and say why any of them is unknown or may lack something."""
        parts = (self.changed, self.commits, self.removed_commits, self.files, self.values, self.objects, self.images)
        results: list[Compared[Any]] = await asyncio.gather(*(part(comparison) for part in parts))
        results.append(self.settings(comparison))
        return joined_reasons(tuple(dict.fromkeys(reason for result in results for reason in result.reasons)))

    def _load(self, work: Step[T], comparison: Comparison) -> asyncio.Future[T]:
        # Only comparisons of the same repositories share a batch, so that a slow remote delays no other.
        return self._batches.load((work, comparison.git_urls), work, comparison, remember=True)

    async def _shared(self, work: Step[T], batch: Batch) -> list[T]:
        """Get a step's results, which other parts of the same comparisons may have asked for already."""
        return await asyncio.gather(*(self._load(work, comparison) for comparison in batch))

    async def _paired_inputs(self, batch: Batch) -> list[PairedInputs | Compared[Any]]:
        inputs = await self._joins.inputs(_states(batch))
        results: list[PairedInputs | Compared[Any]] = []
        yielder = LoopYielder()
        for comparison, old, new in zip(batch, inputs[::2], inputs[1::2], strict=True):
            if isinstance(old, GatewayError) or isinstance(new, GatewayError):
                results.append(failed(*(each for each in (new, old) if isinstance(each, GatewayError))))
            else:
                paired = pair_inputs(comparison.earlier.sources, old, comparison.later.sources, new)
                results.append(
                    paired._replace(of_two_apps=comparison.is_of_two_apps, lacks_a_side=comparison.lacks_a_side)
                )
            await yielder.yield_if_due()
        return results

    async def _from_inputs(
        self, compare: Callable[[Sequence[PairedInputs]], Awaitable[list[Compared[T]]]], batch: Batch
    ) -> list[Compared[T]]:
        inputs = await self._shared(self._paired_inputs, batch)
        compared = iter(await compare([each for each in inputs if isinstance(each, PairedInputs)]))
        return [next(compared) if isinstance(each, PairedInputs) else each for each in inputs]

    async def _input_commits(self, batch: Batch) -> list[Compared[list[RepoCommit]]]:
        return await self._from_inputs(partial(commit_changes, self._git, removed=False), batch)

    async def _commits(self, batch: Batch) -> list[Compared[list[RepoCommit]]]:
        in_range, edits = await asyncio.gather(self._shared(self._input_commits, batch), self._edits(batch))
        return [joined(own, *(each.added for each in more)) for own, more in zip(in_range, edits, strict=True)]

    async def _removed_commits(self, batch: Batch) -> list[Compared[list[RepoCommit]]]:
        in_range = await self._from_inputs(partial(commit_changes, self._git, removed=True), batch)
        edits = await self._edits(batch)
        return [joined(own, *(each.removed for each in more)) for own, more in zip(in_range, edits, strict=True)]

    async def _edits(self, batch: Batch) -> list[tuple[EditedCommits, EditedCommits]]:
        edited = [each for each in batch if each.is_of_two_apps or each.has_other_settings]
        own_files, declaring = await asyncio.gather(
            self._shared(self._own_file_edits, edited), self._shared(self._declaring_commits, edited)
        )
        found = dict(zip(edited, zip(own_files, declaring, strict=True), strict=True))
        return [found.get(each, (NO_EDITS, NO_EDITS)) for each in batch]

    async def _own_file_edits(self, batch: Batch) -> list[EditedCommits]:
        async def find(comparison: Comparison) -> EditedCommits:
            paired, files = await asyncio.gather(self._load(self._paired_inputs, comparison), self.files(comparison))
            if not isinstance(paired, PairedInputs):
                return NO_EDITS
            return await own_file_commits(self._joins, _states([comparison]), paired, files)

        return [await find(each) if each.is_of_two_apps else NO_EDITS for each in batch]

    async def _files(self, batch: Batch) -> list[Compared[list[InputChange]]]:
        return await self._from_inputs(partial(file_changes, self._git), batch)

    async def _changed(self, batch: Batch) -> list[Compared[bool]]:
        results: dict[Comparison, Compared[bool]] = {}
        yielder = LoopYielder()
        for comparison in batch:
            if decided := self._changed_by_settings(comparison):
                results[comparison] = decided
            await yielder.yield_if_due()
        rest = [comparison for comparison in batch if comparison not in results]
        inputs, files = await asyncio.gather(self._shared(self._paired_inputs, rest), self._shared(self._files, rest))
        for comparison, paired, own_files in zip(rest, inputs, files, strict=True):
            results[comparison] = inputs_differ(paired, own_files) if isinstance(paired, PairedInputs) else paired
            if results[comparison].value is False and (doubt := comparison.settings_doubt):
                results[comparison] = Compared(None, (doubt,))
            await yielder.yield_if_due()
        return [results[comparison] for comparison in batch]

    def _changed_by_settings(self, comparison: Comparison) -> Compared[bool] | None:
        """Answer without git if the settings differ. Return None if the inputs must decide."""
        try:
            self.require_access(comparison)
        except GatewayError as error:
            return failed(error)
        earlier, later = map(rendering_settings, _comparable_sources(comparison))
        return Compared(True) if earlier != later or comparison.moves_app else None

    async def _values(self, batch: Batch) -> list[Compared[list[ValueChange]]]:
        values = await self._joins.values_to_compare(_states(batch))
        results = []
        yielder = LoopYielder()
        for comparison, old, new in zip(batch, values[::2], values[1::2], strict=True):
            matches = match_sources(comparison.earlier.sources, comparison.later.sources)
            compare = partial(helm_value_changes, old, new, matches, lacks_a_side=comparison.lacks_a_side)
            changes = await reading((*old.values(), *new.values()), compare)
            results.append(_doubted(comparison, changes))
            await yielder.yield_if_due()
        return results

    async def _first_source_values(self, batch: Batch) -> list[list[ValueChange] | GatewayError | None]:
        values = await self._joins.helm_values(_states(batch))
        results: list[list[ValueChange] | GatewayError | None] = []
        yielder = LoopYielder()
        for old, new in zip(values[::2], values[1::2], strict=True):
            try:
                results.append(await reading((old, new), partial(changes_of_one_source, old, new)))
            except GatewayError as error:
                results.append(error)
            await yielder.yield_if_due()
        return results

    async def _manifests(self, batch: Batch) -> list[tuple[Renderings, Renderings]]:
        return await self._manifests_source.get_pairs([(each.earlier, each.later) for each in batch])

    async def _objects(self, batch: Batch) -> list[Compared[list[ObjectChange]]]:
        results: dict[Comparison, Compared[list[ObjectChange]]] = {}
        yielder = LoopYielder()
        for comparison, (old, new) in zip(batch, await self._shared(self._manifests, batch), strict=True):
            earlier, later = (state.app.destination.namespace for state in (comparison.earlier, comparison.later))
            namespaces = OwnNamespaces(earlier, later, are_paired=not comparison.moves_objects)
            compare = partial(object_changes_of, old, new, namespaces)
            changes = await asyncio.to_thread(compare) if old.is_large or new.is_large else compare()
            results[comparison] = _doubted(comparison, changes)
            await yielder.yield_if_due()
        return list(map(as_in_cluster, batch, await self._empty_where_unchanged(batch, results)))

    async def _images(self, batch: Batch) -> list[Compared[list[ImageChange]]]:
        results: dict[Comparison, Compared[list[ImageChange]]] = {}
        yielder = LoopYielder()
        manifests = await self._shared(self._manifests, batch)
        applied = await self._applied_images(batch, [side.own for pair in manifests for side in pair])
        for index, (comparison, (old_objects, new_objects)) in enumerate(zip(batch, manifests, strict=True)):
            doubts = Doubts()
            old = _images_of(comparison.earlier, old_objects.explained, applied[2 * index], doubts)
            new = _images_of(comparison.later, new_objects.explained, applied[2 * index + 1], doubts)
            if old is not None and new is not None:
                results[comparison] = doubts.about(image_changes(old, new))
            else:
                results[comparison] = argocd_image_changes(old_objects, new_objects) or doubts.about(None)
            await yielder.yield_if_due()
        return await self._empty_where_unchanged(batch, results)

    async def _empty_where_unchanged(
        self, batch: Batch, results: dict[Comparison, Compared[list[T]]]
    ) -> list[Compared[list[T]]]:
        """Settle unknown results: from equal inputs and settings, one app renders the same, whatever that is."""
        unknown = [each for each in batch if results[each].value is None and each.earlier.app.id == each.later.app.id]
        unknown = [each for each in unknown if not each.is_proposed or each.earlier.app is each.later.app]
        for comparison, changed in zip(unknown, await self._shared(self._changed, unknown), strict=True):
            if changed.value is False:
                results[comparison] = Compared([])
        return [results[comparison] for comparison in batch]

    async def _applied_images(self, batch: Batch, manifests: list[Rendered]) -> list[Images | None]:
        """Return the images that Argo CD applied for each state. The ledger is asked only where nothing else tells."""
        states = _states(batch)
        recorded = [images for comparison in batch for images in comparison.recorded_images]
        applied = list(map(applied_images, states, recorded))
        lacking = [at for at, rendered in enumerate(manifests) if applied[at] is None and not _is_complete(rendered)]
        if lacking and self._remembered_images:
            found = await self._remembered_images([states[index] for index in lacking])
            for index, images in zip(lacking, found, strict=True):
                applied[index] = applied_images(states[index], images)
        return applied


def _is_complete(rendered: Rendered) -> TypeGuard[Manifests]:
    return isinstance(rendered, Manifests) and rendered.complete


def _doubted(comparison: Comparison, result: Compared[list[T]]) -> Compared[list[T]]:
    """Mark a list as incomplete if the states may differ in more than shows. If it is empty, it is then unknown."""
    doubt = comparison.settings_doubt
    if not doubt or result.value is None:
        return result
    return Compared(result.value or None, (*result.reasons, doubt), result.error)


def _states(batch: Batch) -> list[AppState]:
    return [state for comparison in batch for state in (comparison.earlier, comparison.later)]


def _comparable_sources(comparison: Comparison) -> list[PinnedSources]:
    """Return the sources of both states alike: without the nulls of `valuesObject`, if one side's are not known."""
    if not comparison.may_lack_nulls:
        return [comparison.earlier.sources, comparison.later.sources]
    return [
        tuple(PinnedSource(pinned.source.as_recorded(), pinned.revision) for pinned in state.sources)
        for state in (comparison.earlier, comparison.later)
    ]


def _images_of(state: AppState, rendered: Rendered, applied: Images | None, doubts: Doubts) -> Images | None:
    if _is_complete(rendered):
        return rendered.images
    if applied is not None:
        return applied
    if isinstance(rendered, GatewayError):
        doubts.note(rendered)
        return None
    doubts.reasons.append(
        f"the images of {state.label} are not known: {rendered.reason if rendered else 'it has no source'}"
    )
    return None
