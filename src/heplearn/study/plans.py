"""From the `models` of a config to what is to be fitted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from heplearn.errors import InputError, context, listing, suggest
from heplearn.models import registry
from heplearn.models.base import Model
from heplearn.models.blend import Blend, refuse_unblendable
from heplearn.models.cuts import CutsClassifier
from heplearn.models.losses import RegressionLoss
from heplearn.models.options import checked_options, given_options
from heplearn.models.outside import takes_one_target_only, weight_argument
from heplearn.models.structured import Structured
from heplearn.models.subclasses import bypassed_changes, changes
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.search import SET_BY_THE_STUDY, Search, refuse_shared_options, split_search

_BLENDED = ("trees", "mlp")


@dataclass
class Plan:
    """`members` name the models of the study whose fits a blend reuses."""

    kind: str
    estimator: Any
    search: Search | None = None
    decorrelate: str | None = None
    members: list[str] = field(default_factory=list)

    @property
    def is_outside(self) -> bool:
        """Whether it works through its own `fit` and predictions, and so cannot be stored."""
        return not isinstance(self.estimator, Model) or bool(bypassed_changes(self.estimator))


def make_plans(config: Config) -> dict[str, Plan]:
    """The config's `models` are written out in full."""
    own_kind = ["cnn"] if config.image else ["gnn"] if config.particles else []
    specs = config.models or {kind: {"type": kind} for kind in own_kind or registry.default_types(config.is_regression)}
    plans = {}
    for name, spec in specs.items():
        with context(f"model {name!r}"):
            plans[name] = _from_options(spec, config) if isinstance(spec, dict) else _from_estimator(spec, config)
            _refuse_unused_options(plans[name].estimator)
            _fit_to_layout(plans[name], own_kind, config)
    config.models = {name: _written_out(plan) for name, plan in plans.items()}
    for name, plan in plans.items():
        if isinstance(specs[name], dict) and isinstance(plan.estimator, Blend):
            with context(f"model {name!r}"):
                config.models[name]["members"] = _find_members(plan, plans, config)
    for plan in plans.values():
        if plan.decorrelate and plan.decorrelate not in (*config.spectators, *(config.features or ())):
            config.spectators = config.spectators | {plan.decorrelate: plan.decorrelate}
    return plans


def _fit_to_layout(plan: Plan, own_kind: list[str], config: Config) -> None:
    if not isinstance(plan.estimator, Structured):
        if config.level != "graph":
            raise InputError(f"only `gnn` can work at `level: {config.level}`.")
    elif [kind := registry.type_of(plan.estimator)] != own_kind:
        raise InputError(f"`{kind}` needs the section `{'image' if kind == 'cnn' else 'particles'}`.")
    elif plan.is_outside:
        raise InputError(
            f"a study would not call this subclass's {listing(sorted(bypassed_changes(plan.estimator)))}. "
            "Fit it yourself, or give the study a class that leaves those as they are."
        )
    elif plan.decorrelate:
        raise InputError("`decorrelate` is for tabular models.")
    elif particles := config.particles:
        if plan.estimator.level not in ("graph", config.level):
            raise InputError("in a study, `level` is a top-level key. Set it there.")
        categories = [list(particles.features).index(name) for name in particles.categories]
        if len(plan.estimator.categories) and sorted(plan.estimator.categories) != sorted(categories):
            raise InputError("in a study, `categories` is a key of `particles`. Name them there.")
        plan.estimator = clone(plan.estimator).set_params(level=config.level, categories=categories)


def _from_estimator(estimator: Any, config: Config) -> Plan:
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise InputError("give options, or an instance of a scikit-learn estimator, such as SVC().")
    if is_regressor(estimator) != config.is_regression:
        raise InputError(f"the study needs a {'regressor' if config.is_regression else 'classifier'}.")
    members = estimator.members or () if isinstance(estimator, Blend) else ()
    refuse_unblendable(members)
    if isinstance(estimator, Model):
        checked_options(type(estimator), estimator.get_params(deep=False))
        refuse_shared_options(given_options(estimator))
    for member in members:
        _refuse_unused_options(_from_estimator(member, config).estimator)
    return Plan(type(estimator).__name__ if changes(estimator) else registry.type_of(estimator), estimator)


def _refuse_unused_options(estimator: Any) -> None:
    if isinstance(estimator, RegressionLoss):
        for option, loss in (("quantile", "quantile"), ("huber_width", "huber")):
            if option in given_options(estimator) and estimator.loss != loss:
                raise InputError(f"`{option}` has no effect without `loss: {loss}`. Add that, or remove it.")


def _from_options(spec: dict[str, Any], config: Config) -> Plan:
    options = dict(spec)
    refuse_shared_options(options)
    kind, decorrelate = str(options.pop("type")).lower(), options.pop("decorrelate", None)
    if not isinstance(decorrelate, str | None):
        raise InputError("`decorrelate` takes one spectator, as in `decorrelate: mass`.")
    estimator = registry.estimator_class(kind, config.is_regression)
    options, search = split_search(kind, estimator, options)
    return Plan(
        kind,
        estimator(**checked_options(estimator, registry.CONFIG_DEFAULTS.get(kind, {}) | options)),
        search,
        decorrelate,
    )


def _find_members(blend: Plan, plans: dict[str, Plan], config: Config) -> list[str]:
    """A member is a model of the study, or else a type that the blend fits for itself."""
    usable = {
        name: plan
        for name, plan in plans.items()
        if not (plan.is_outside or isinstance(plan.estimator, Blend | Structured) or plan.decorrelate)
    }
    default = [
        name
        for kind in _BLENDED
        for name in [n for n, p in usable.items() if p.kind == kind and p.estimator.has_usual_loss] or [kind]
    ]
    usable = {name: plan for name, plan in usable.items() if blend.estimator.members or plan.estimator.has_usual_loss}
    names = [str(name) for name in blend.estimator.members or default]
    for name in names:
        if name not in (*usable, *_BLENDED):
            raise InputError(f"{name!r} is not a model that can be blended. {suggest(name, [*usable, *_BLENDED])}")
    # A decorrelated model trains on fewer events, so it cannot reuse fits.
    blend.members = [] if blend.decorrelate else [name for name in names if name in usable]
    blend.estimator.members = [
        usable[name].estimator if name in usable else registry.estimator_class(name, config.is_regression)()
        for name in names
        if name not in blend.members
    ]
    refuse_unblendable([*(usable[name].estimator for name in blend.members), *blend.estimator.members])
    return [*blend.members, *(name for name in names if name not in blend.members)]


def _written_out(plan: Plan) -> dict[str, Any]:
    if plan.is_outside or changes(plan.estimator):
        return {"type": plan.kind, "estimator": " ".join(repr(plan.estimator).split())}
    options = plan.estimator.get_params(deep=False).items()
    written = {"type": plan.kind} | {key: value for key, value in options if key not in SET_BY_THE_STUDY}
    written |= {"tune": plan.search.written_out()} if plan.search else {}
    return written | ({"decorrelate": plan.decorrelate} if plan.decorrelate else {})


def refuse_unfit(plans: dict[str, Plan], events: Events) -> None:
    """Stop, before any training, if a model cannot do what these events need."""
    for name, plan in plans.items():
        with context(f"model {name!r}"):
            if not weight_argument(plan.estimator) and (
                events.train_w is not None or np.ptp(events.w[events.w != 0]) > 0
            ):
                raise InputError(
                    f"{plan.kind} takes no sample weights, and these events have weights, so it would learn "
                    "the wrong distributions. Use another estimator, or `weight: 1`."
                )
            if plan.is_outside and events.targets[1:] and takes_one_target_only(plan.estimator, len(events.features)):
                raise InputError(
                    f"{plan.kind} learns one target, and the study has {len(events.targets)}. "
                    "Wrap it in scikit-learn's MultiOutputRegressor."
                )
            if events.task != "binary" and (plan.decorrelate or isinstance(plan.estimator, CutsClassifier)):
                raise InputError("`cuts` and `decorrelate` need two classes. Name the signal with `signal`.")
            if isinstance(plan.estimator, Blend) and plan.members and plan.estimator.pca:
                raise InputError("give `pca` to the members of a blend, and not to the blend.")
            if plan.decorrelate in events.spectators and events.spectators[plan.decorrelate].dtype == object:
                raise InputError(f"`decorrelate` needs numbers, and {plan.decorrelate!r} is text.")
