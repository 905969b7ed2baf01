"""The sites that a saved classifier knows, and what it does with a lesion from another."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bsgi.classifiers.harmonisation import Harmonisation, SiteCorrection
from bsgi.core.flags import Flag
from bsgi.learning.sites import FROM_HEADERS, site_headings, site_key, site_name
from bsgi.models.card import ModelCard
from bsgi.models.model import Arrays, digest
from bsgi.tables.cases import Case


class ImagingSite(NamedTuple):
    """Where a lesion was imaged. A site that training did not have may bring its own correction for each target."""

    name: str = ""
    corrections: Mapping[str, SiteCorrection] = {}


NO_SITE = ImagingSite()


@dataclass(frozen=True)
class NewSiteCase(Case):
    """A row from a site that was harmonised by the other rows of its table."""

    site: ImagingSite = NO_SITE


class ModelSites:
    """A model that was learnt without named sites has no harmonisations, and takes every lesion as it is."""

    def __init__(self, card: ModelCard, arrays: Arrays) -> None:
        self._card = card
        self._harmonisations = {
            each["target"]: Harmonisation.saved_in(arrays, f"sites{number}", each["sites"])
            for number, each in enumerate(card.parameters["targets"])
            if "sites" in each
        }

    def site_of(self, case: Case, scanner: str = "") -> ImagingSite:
        """From the columns that training used, or else from those with usual names. `scanner` is the header's."""
        if isinstance(case, NewSiteCase):
            return case.site
        if not self._harmonisations:
            return NO_SITE
        if scanner and not case.text(FROM_HEADERS):
            case = Case(columns={**case.columns, FROM_HEADERS: scanner})
        named = site_name([case.text(column) for column in self._card.input["site_columns"]])
        return ImagingSite(
            named or site_name([case.text(kind[0]) for kind in site_headings(tuple(case.columns)) if kind])
        )

    def correction(self, site: ImagingSite, target: str) -> SiteCorrection | None:
        harmonisation = self._harmonisations.get(target)
        return (harmonisation.sites.get(site_key(site.name)) or site.corrections.get(target)) if harmonisation else None

    def flags(self, site: ImagingSite) -> Iterator[Flag]:
        if site.corrections:
            yield Flag("new_site", "its site is new, and was harmonised as if its patients were like those in training")
        elif site.name and self._lacking(site):
            yield Flag("site_unknown", f"the site {site.name!r} is new, and its features were not harmonised")
        elif not site.name and any(len(harmonisation.sites) > 1 for harmonisation in self._harmonisations.values()):
            yield Flag("site_unknown", "its site is not given, and the model allows for each site")

    def adapted(self, cases: Sequence[Case], values_of: Callable[[Case], np.ndarray | None]) -> list[Case]:
        """The rows of one table. Those of a site that training did not have are harmonised from each other."""
        adapted, members = list(cases), defaultdict[str, dict[int, np.ndarray]](dict)
        for place, case in enumerate(cases):
            if (site := self.site_of(case)).name and self._lacking(site) and (values := values_of(case)) is not None:
                members[site_key(site.name)][place] = values
        for rows in members.values():
            x, patients = np.array(list(rows.values())), [cases[place].patient or place for place in rows]
            site = self.site_of(cases[min(rows)])
            found = {target: self._harmonisations[target].for_new_site(x, patients) for target in self._lacking(site)}
            site = ImagingSite(site.name, {target: own for target, own in found.items() if own})
            # A resumed run knows a row by its cells, so they must change when the other rows do.
            others = {"_site_rows": str(digest(x.tobytes()))}
            for place in rows if site.corrections else ():
                adapted[place] = replace(
                    NewSiteCase(**vars(cases[place]), site=site), columns={**cases[place].columns, **others}
                )
        return adapted

    def with_sites_of(self, adapted: Sequence[Case], arrays: Arrays) -> tuple[ModelCard, Arrays]:
        """The model's card and `arrays`, with the new sites among its own."""
        card, sites = self._card, {case.site.name: case.site for case in adapted if isinstance(case, NewSiteCase)}
        targets = [dict(each) for each in card.parameters["targets"]]
        for number, each in enumerate(targets):
            if harmonisation := self._harmonisations.get(target := each["target"]):
                new = {site_key(name): own for name in sites if (own := sites[name].corrections.get(target))}
                harmonisation = replace(harmonisation, sites={**harmonisation.sites, **new})
                each["sites"], arrays = (
                    list(harmonisation.sites),
                    {**arrays, **harmonisation.to_arrays(f"sites{number}")},
                )
        known = card.input | {"sites": [*card.input.get("sites", ()), *sorted(sites)]}
        return replace(card, input=known, parameters=card.parameters | {"targets": targets}), arrays

    def _lacking(self, site: ImagingSite) -> list[str]:
        """The targets that were learnt from named sites, and have no correction for this one."""
        return [target for target in self._harmonisations if not self.correction(site, target)]
